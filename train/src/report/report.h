#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace lockstep::train::report {

/// One page that needs no other file and no script: the report of a run, or a comparison of
/// several. Throws an InputError if a folder holds no run, or a damaged one.
std::string html_for(const std::vector<std::filesystem::path>& run_folders);

}  // namespace lockstep::train::report
