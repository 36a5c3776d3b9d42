#pragma once

#include <optional>

#include "lockstep/train/options.h"

#include "launch/outcome.h"

namespace lockstep::train {

/// --multiprocessing-distributed. In the process that the user started, it runs the program again
/// for each GPU, with the same arguments, and returns how that job ended. In each of those, it
/// turns the machine's rank, world size, batch and workers into the process's own.
std::optional<Outcome> launch_per_gpu(Options& options, char** argv);

}  // namespace lockstep::train
