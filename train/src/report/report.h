#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "report/html.h"
#include "report/run.h"

namespace lockstep::train::report {

/// A comparison gives each run a colour. More runs make a study.
inline constexpr size_t most_compared_runs = distinct_colours.size();

/// Throws an InputError if a folder holds no run, or a damaged one.
Runs read_runs(const std::vector<std::filesystem::path>& run_folders);

/// One page that needs no other file and no script: the report of a run, or a comparison of a few,
/// which begins with the sections of their `study`.
std::string page_of_runs(const Runs& runs, const std::string& study);

inline std::string html_for(const std::vector<std::filesystem::path>& run_folders) {
  return page_of_runs(read_runs(run_folders), "");
}

/// The file that `output` leads to. Throws an InputError if it cannot be written, or is a run's
/// file with another extension.
std::filesystem::path replaceable_file(const std::filesystem::path& output,
                                       std::string_view extension);

/// Writes any page, whole or not at all, but never over a file that a run needs.
void write_page(const std::filesystem::path& output, const std::string& html);

}  // namespace lockstep::train::report
