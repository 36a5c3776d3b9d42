#pragma once

#include <filesystem>
#include <vector>

namespace lockstep::train::report {

/// Writes the page, whole or not at all, and returns its path. With no `output`, that is
/// report.html in the run's folder, or for a comparison in the working folder.
std::filesystem::path write_report(const std::vector<std::filesystem::path>& run_folders,
                                   std::filesystem::path output);

}  // namespace lockstep::train::report
