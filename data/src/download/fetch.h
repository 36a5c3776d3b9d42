#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "lockstep/data/download.h"

namespace lockstep::data {

struct Server {
  std::vector<std::string> urls;  ///< Where it may keep the file.
  std::string token{};
  bool is_hub = false;  ///< Its files have no checksum, and may change in mid-transfer.
};

/// Says what is wrong with a file. Empty if it is the right one.
using FileCheck = std::function<std::string(const std::filesystem::path&)>;

/// Saves a file that all the servers have as `path`, or throws InputError. It goes on from the
/// PartialFile, retries, and changes servers. A file that was at `path` is kept beside it, with
/// ".replaced" added to its name.
void fetch(const std::vector<Server>& servers, const std::filesystem::path& path,
           const FileCheck& check, const DownloadOptions& options);

}  // namespace lockstep::data
