#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "options/flag.h"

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

}  // namespace lockstep::cli::bench
