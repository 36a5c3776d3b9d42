#pragma once

#include "lockstep/dist/process_group.h"

#include "bench/request.h"
#include "bench/result.h"

namespace lockstep::cli::bench {

/// Each pass of each distinct layer of the network, as far as the filters let it through.
Results measure_ops(const Request& request, dist::ProcessGroup& group);

/// Throws an InputError for a filter that lets nothing through.
void check_filters(const Request& request);

}  // namespace lockstep::cli::bench
