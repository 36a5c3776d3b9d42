#pragma once

#include <vector>

#include <sys/types.h>

#include "train/config.h"

namespace lockstep::train {

/// --multiprocessing-distributed. The process that the user started is the rank of the first GPU,
/// and starts a copy of itself for each of the others.
class GpuProcesses {
 public:
  /// Turns the machine's rank, world size, batch and workers in `config` into this process's.
  GpuProcesses(Config& config, char** argv);
  GpuProcesses(const GpuProcesses&) = delete;
  GpuProcesses& operator=(const GpuProcesses&) = delete;
  /// Ranks end together, so it waits only briefly before it kills those that are left.
  ~GpuProcesses();

 private:
  std::vector<pid_t> children_;
};

}  // namespace lockstep::train
