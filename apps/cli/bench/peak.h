#pragma once

#include "lockstep/dist/process_group.h"

#include "bench/request.h"
#include "bench/result.h"

namespace lockstep::cli::bench {

/// The most arithmetic that the device does: a loop of multiply-adds, or on a GPU a large matmul.
Results measure_peak(const Request& request, dist::ProcessGroup& group);

}  // namespace lockstep::cli::bench
