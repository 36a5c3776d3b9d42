#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "lockstep/train/options.h"

namespace lockstep::cli::bench {

/// The seconds that one call takes, over several samples.
struct Timing {
  double median = 0;
  double lower_quartile = 0;
  double upper_quartile = 0;
  double min = 0;
  double max = 0;
  int64_t samples = 0;
};

using Values = std::map<std::string, train::Value>;
using Numbers = std::map<std::string, double>;

/// One thing that was timed. docs/benchmark.md lists the keys.
struct Result {
  std::string kind{};
  /// Says what the work is, so that results of the same kind and name can be compared.
  std::string name{};
  /// Says also how it was done.
  Values config{};
  Timing seconds{};
  /// Of a step, in seconds. They add up to the median.
  Numbers parts{};
  Numbers figures{};
};

using Results = std::vector<Result>;

struct Report {
  Values environment{};
  Results results{};
};

/// The file that users keep. Keys may be added to it, but none may go or change its meaning.
std::string encode_report(const Report& report);
/// Throws an InputError that names the file and what is wrong in it.
Report read_report(const std::filesystem::path& path);

/// A row of the table on the screen. The first of its kind needs a heading.
void print_result(const Result& result, bool with_heading);

/// Prints what differs between two files of results, by more than the share `threshold`. Throws an
/// InputError if either is bad, or if they have nothing in common.
void compare(const std::string& before_path, const std::string& after_path, double threshold);

}  // namespace lockstep::cli::bench
