#pragma once

#include <vector>

#include "bench/request.h"

namespace lockstep::cli::bench {

/// What `lockstep bench` measures with no subcommand, on the device and for the time of `common`.
std::vector<Request> default_suite(const Request& common);

}  // namespace lockstep::cli::bench
