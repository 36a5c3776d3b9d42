#pragma once

#include "lockstep/dist/process_group.h"

#include "bench/request.h"
#include "bench/result.h"

namespace lockstep::cli::bench {

/// The loader alone, with a consumer that takes each batch at once.
Results measure_loader(const Request& request, dist::ProcessGroup& group);

}  // namespace lockstep::cli::bench
