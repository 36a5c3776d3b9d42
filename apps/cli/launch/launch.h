#pragma once

#include <string>
#include <vector>

#include "outcome.h"

namespace lockstep::cli {

constexpr int max_ranks = 1024;

struct LaunchOptions {
  int ranks = 1;
  std::vector<std::string> command{};  ///< The program, then its arguments.
};

/// Runs the command once for each rank, and returns when none of them is left.
/// Throws InputError if the program cannot be started.
Outcome launch(const LaunchOptions& options);

}  // namespace lockstep::cli
