#pragma once

#include "lockstep/dist/process_group.h"

#include "bench/request.h"
#include "bench/result.h"

namespace lockstep::cli::bench {

/// Whole training steps: the loader, the model under DDP, and the optimiser.
Results measure_step(const Request& request, dist::ProcessGroup& group);

}  // namespace lockstep::cli::bench
