#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/train/options.h"

#include "launch/outcome.h"

namespace lockstep::train {

constexpr int max_ranks = 1024;
constexpr int max_nodes = 4096;

/// RANK/WORLD_SIZE as our launcher set them, by which a rank can tell that it did.
inline constexpr const char* launched_rank_variable = "LOCKSTEP_LAUNCHED_AS";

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

/// --multiprocessing-distributed. In the process that the user started, it runs the program again
/// for each GPU, with the same arguments, and returns how that job ended. In each of those, it
/// turns the machine's rank, world size, batch and workers into the process's own.
std::optional<Outcome> launch_per_gpu(Options& options, char** argv);

}  // namespace lockstep::train
