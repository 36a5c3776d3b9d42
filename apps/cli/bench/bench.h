#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/request.h"
#include "launch/outcome.h"

namespace lockstep::cli::bench {

/// Measures the requests one after the other, which share a device and a precision. Prints the
/// results, and writes them to `output`, by default runs/bench-TIMESTAMP.json.
train::Outcome run(std::vector<Request> requests, const std::optional<std::string>& output);

}  // namespace lockstep::cli::bench
