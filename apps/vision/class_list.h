#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace lockstep::vision {

/// The names in a text file, one to a line, without blank lines. Throws an InputError, also if
/// there is no name.
std::vector<std::string> read_class_list(const std::filesystem::path& path);

}  // namespace lockstep::vision
