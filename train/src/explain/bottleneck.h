#pragma once

#include <string>
#include <vector>

#include "lockstep/train/options.h"

#include "explain/time_splitter.h"

/// What holds an epoch up, in the sentences that --explain and the report share.
namespace lockstep::train {

/// Names a rank whose own work takes a twentieth of the time longer than that of the middle rank.
std::string straggler_in_words(const std::vector<TimeSplit>& by_rank);

struct LinkSpeed {
  double latency = 0;           ///< The seconds of an all-reduce that carries next to nothing.
  double seconds_per_byte = 0;  ///< That a rank sends.
};

/// A collective, which takes a fraction of a second unless the latency is high.
LinkSpeed measure_link(dist::ProcessGroup& group);

/// What a step asks of the link, on average.
struct LinkUse {
  double step_seconds = 0;
  double bytes = 0;
  double collectives = 0;
  double exposed_seconds = 0;  ///< In communication that no computing hides.
  LinkSpeed speed{};
  bool is_shared_memory = false;
  bool has_own_hook = false;
};

/// What the link costs, and which flag would make that less.
std::string advice_on_link(const LinkUse& link, const Options& options);

}  // namespace lockstep::train
