#pragma once

#include "lockstep/dist/process_group.h"

#include "bench/request.h"
#include "bench/result.h"

namespace lockstep::cli::bench {

/// Averages of float32 tensors, as DDP makes them, for each size.
Results measure_all_reduce(const Request& request, dist::ProcessGroup& group);

}  // namespace lockstep::cli::bench
