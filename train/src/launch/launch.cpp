#include "launch/launch.h"

#include <chrono>

#include <fmt/format.h>

#include "launch/job.h"
#include "launch/placement.h"

namespace lockstep::train {
namespace {

/// Ranks take up to five seconds to follow a dead one. A new rank must not meet an old one that
/// lingers on another machine.
std::chrono::seconds restart_delay(const LaunchOptions& options) {
  return std::chrono::seconds(options.restart_delay_seconds.value_or(options.nodes > 1 ? 5 : 0));
}

/// Adds where to look, if the ranks here only noticed that one on another machine had gone.
std::string with_origin(const std::string& cause, const LaunchOptions& options) {
  const std::optional<int> rank = lost_rank(cause);
  if (!rank || *rank >= options.nodes * options.ranks) return cause;
  const int node = *rank / options.ranks;
  if (node == options.node_rank.value_or(0)) return cause;
  return fmt::format("{} (for rank {}, see the output of node {})", cause, *rank, node);
}

}  // namespace

Outcome launch(const LaunchOptions& options) {
  occupy_standard_descriptors();
  const Placement placement(options);
  const SignalQueue signals;  // One for all attempts, so that no signal falls between two.
  Outcome outcome;
  for (int restart = 0; restart <= options.max_restarts; ++restart) {
    Job job(signals, std::chrono::seconds(options.stop_timeout_seconds));
    if (restart > 0) {
      job.say(fmt::format("restart {} of {}: {}", restart, options.max_restarts, outcome.cause));
      if (const auto interruption = job.pause(restart_delay(options))) return *interruption;
    }
    for (int rank = 0; rank < options.ranks; ++rank) {
      job.start_rank(placement.first_rank() + rank, options.command,
                     placement.variables_of(rank, restart));
    }
    outcome = job.run();
    outcome.cause = with_origin(outcome.cause, options);
    if (options.max_restarts == 0 || !job.deserves_restart()) return outcome;
  }
  outcome.cause = "no restart is left: " + outcome.cause;
  return outcome;
}

}  // namespace lockstep::train
