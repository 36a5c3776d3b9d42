#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/data/image_folder.h"

namespace lockstep::cli {

/// Writes a PNG file with a row for each of a few pictures from across the data set, and returns
/// their paths. If no picture can be read, it writes nothing.
std::vector<std::string> write_sheet(const data::ImageFolder& pictures,
                                     const std::filesystem::path& file);

}  // namespace lockstep::cli
