#pragma once

#include <functional>
#include <vector>

#include "lockstep/dist/traffic.h"

#include "report/run.h"

/// Plays a traced step again, with other times for its collectives.
namespace lockstep::cli {

struct TracedCollective {
  bool operator==(const TracedCollective&) const = default;

  dist::Operation::Kind kind;  ///< An all-reduce or an all-gather.
  int64_t bytes;
  bool is_optimizer_shard;  ///< Then more ranks make it smaller.
};

/// A rank's part in a step. Times are in seconds of its own work, so without its waits.
struct RankWork {
  struct Call {
    double began;
    double needed;    ///< From here the rank cannot go on without the result.
    bool was_queued;  ///< Behind the one before, so it may have been ready before it began.
  };

  std::vector<Call> calls{};  ///< One for each collective.
  double seconds = 0;
};

struct TracedStep {
  std::vector<TracedCollective> collectives{};  ///< In their order on the link.
  std::vector<RankWork> ranks{};
};

/// All but the first, which warms up. Throws an InputError if the trace allows no prediction.
std::vector<TracedStep> steps_to_replay(const train::report::Run& run);

/// When a queued collective was ready, which a trace does not tell.
enum class Queued { ready_when_it_began, ready_with_the_one_before };

using CollectiveSeconds = std::function<double(const TracedCollective&)>;

/// A collective starts when all ranks have reached it, and the one before has ended.
double median_step_seconds(const std::vector<TracedStep>& steps,
                           const CollectiveSeconds& seconds_of,
                           Queued queued = Queued::ready_when_it_began);

}  // namespace lockstep::cli
