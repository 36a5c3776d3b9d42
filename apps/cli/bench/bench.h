#pragma once

#include <optional>

#include "bench/request.h"
#include "bench/result.h"
#include "launch/outcome.h"

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's own.
class App;
}

namespace lockstep::cli::bench {

/// Adds `bench` with its subcommands, and the hidden one that its ranks are started with.
void add_subcommands(CLI::App& app, train::Outcome& outcome);

/// Measures the requests one after the other, which share a device and a precision. Prints the
/// results, and writes them to `output`, by default runs/bench-TIMESTAMP.json.
train::Outcome run(std::vector<Request> requests, const std::optional<std::string>& output);

// Each request gets fresh processes, so that none inherits another's memory, threads or plans.

constexpr const char* rank_subcommand = "bench-rank";

std::string encode_request(const Request& request);
Request decode_request(const std::string& text);

/// Starts the ranks of a settled request, and waits for them. Sets `results` if they succeed.
train::Outcome measure_on_ranks(const Request& request, Results& results);

/// What those ranks run. Rank 0 writes the results to the descriptor.
void run_rank(const std::string& encoded_request, int descriptor);

}  // namespace lockstep::cli::bench
