#pragma once

#include <string>

namespace lockstep::cli::bench {

struct CompareOptions {
  std::string before{};
  std::string after{};
  double threshold_percent = 5;
};

/// Prints what differs between two files of results. Throws an InputError if either is bad, or if
/// they have nothing in common.
void compare(const CompareOptions& options);

}  // namespace lockstep::cli::bench
