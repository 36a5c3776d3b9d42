#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "launch/outcome.h"

namespace lockstep::train {

/// The part of a job that falls to a machine, or to one of its processes.
struct Workload {
  std::optional<int> rank{};  ///< Like the next two, by default from the environment.
  std::optional<int> world_size{};
  std::optional<int> local_rank{};
  std::optional<int64_t> batch_size{};  ///< None if it follows from a global batch size.
  int workers = 0;
};

/// --multiprocessing-distributed. In the process that the user started, it runs the program again
/// for each GPU, with the same arguments, and returns how that job ended. In each of those
/// processes it returns their share of `machine`, and with fewer than two GPUs, all of it.
std::variant<Outcome, Workload> launch_per_gpu(const Workload& machine, char** argv);

}  // namespace lockstep::train
