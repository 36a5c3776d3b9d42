#pragma once

#include <string>

#include "bench/request.h"
#include "bench/result.h"
#include "launch/outcome.h"

/// Each request gets fresh processes, so that none inherits another's memory, threads or plans.
namespace lockstep::cli::bench {

constexpr const char* rank_subcommand = "bench-rank";

/// Starts the ranks of a settled request, and waits for them. Sets `results` if they succeed.
train::Outcome measure_on_ranks(const Request& request, Results& results);

/// What those ranks run. Rank 0 writes the results to the descriptor.
void run_rank(const std::string& encoded_request, int descriptor);

}  // namespace lockstep::cli::bench
