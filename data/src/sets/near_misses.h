#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/data/download.h"

/// What a user has in place of a data set, judged by the names of the files.
namespace lockstep::data {

/// Whether the name is that of a format such as CSV, in which the data sets are also passed around.
bool is_other_format(const std::filesystem::path& file);

/// Such as "found DATA/train.csv: CSV is not read". If none of the files in `folders` is of a known
/// kind, it names a few entries of `root`, which may also be a file. Empty if that cannot be read.
std::string describe_near_misses(DatasetName wanted, const std::filesystem::path& root,
                                 const std::vector<std::filesystem::path>& folders);

/// The first few, safe to print, and how many more there are.
std::string list_paths(const std::vector<std::filesystem::path>& paths, size_t most = 5);

}  // namespace lockstep::data
