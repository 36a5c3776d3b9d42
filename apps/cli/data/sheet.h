#pragma once

#include <filesystem>
#include <string>

#include "lockstep/data/image_folder.h"

namespace lockstep::cli {

/// Draws pictures of every class as training sees them, into a PNG file. Returns the lines that
/// say what it shows. If there is nothing to show, it writes no file.
std::string write_sheet(const data::ImageFolder& pictures, const std::filesystem::path& file);

}  // namespace lockstep::cli
