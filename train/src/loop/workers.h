#pragma once

#include <cstddef>

#include "lockstep/train/task.h"

namespace lockstep::train {

/// What one rank has to feed its GPU with.
struct LoadingBudget {
  int cores;
  size_t gpu_bytes;
};

/// For a rank on a GPU that was not given --workers. Once its data is made, the task that is
/// returned raises them to one for each core, as far as the memory for their batches allows. That
/// holds for an ImageFolder, and for any data of a task whose default is more than one worker.
Task with_workers_for_gpu(Task task, LoadingBudget budget);

}  // namespace lockstep::train
