#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launch/outcome.h"

namespace lockstep::train {

constexpr int max_ranks = 1024;
constexpr int max_nodes = 4096;

struct LaunchOptions {
  int ranks = 1;  ///< On each machine.
  int nodes = 1;
  std::optional<int> node_rank{};
  std::optional<std::string> master_address{};
  std::optional<int> master_port{};
  int max_restarts = 0;
  std::optional<int> restart_delay_seconds{};
  int stop_timeout_seconds = 60;
  std::vector<std::string> command{};  ///< The program, then its arguments.
};

/// Runs the command once for each rank of this machine, and again after a failure while restarts
/// are left. Throws InputError if the options do not fit together or the program cannot be started.
Outcome launch(const LaunchOptions& options);

}  // namespace lockstep::train
