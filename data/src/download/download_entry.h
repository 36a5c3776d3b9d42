#pragma once

#include <filesystem>

#include "lockstep/data/download.h"

#include "sets/catalog.h"

namespace lockstep::data {

/// download(), with the address, the files and their checksums taken from `entry`.
void download_entry(DatasetName name, const CatalogEntry& entry, const std::filesystem::path& root,
                    const DownloadOptions& options);

}  // namespace lockstep::data
