#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace lockstep::train::report {

/// One page that needs no other file and no script: the report of a run, or a comparison of
/// several. Throws an InputError if a folder holds no run, or a damaged one.
std::string html_for(const std::vector<std::filesystem::path>& run_folders);

/// Writes the page, whole or not at all, and returns its path. With no `output`, that is
/// report.html in the run's folder, or for a comparison in the working folder.
std::filesystem::path write_report(const std::vector<std::filesystem::path>& run_folders,
                                   std::filesystem::path output);

/// Writes any page, whole or not at all, but never over a file that a run needs.
void write_page(const std::filesystem::path& output, const std::string& html);

}  // namespace lockstep::train::report
