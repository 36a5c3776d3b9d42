#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "lockstep/dist/traffic.h"

#include "scale/replay.h"

namespace lockstep::cli {

struct Cluster {
  int ranks() const { return machines * ranks_per_machine; }

  int machines;
  int ranks_per_machine;
};

/// A way to all-reduce.
struct Algorithm {
  std::string_view name;
  std::string_view description;
  /// On two machines or more. Null for the engine's own.
  dist::internal::Traffic (*traffic_of)(Cluster cluster, double bytes);
};

/// The engine's is the first.
extern const std::array<Algorithm, 4> algorithms;

struct Prediction {
  struct Row {
    int ranks;
    std::array<double, algorithms.size()> step_seconds;
  };

  dist::LinkOptions link;
  int ranks_per_machine;
  int traced_ranks;
  int64_t traced_steps;
  std::vector<TracedCollective> collectives;  ///< Of the first of those steps.
  double seconds_without_link;
  std::vector<Row> rows{};
  /// By what share of itself a time may be too long, because collectives queued in the trace.
  double most_excess = 0;
};

/// For 1, 2, 4 and more machines, and for as many ranks as were traced.
Prediction predict_scaling(const std::vector<TracedStep>& steps, const dist::LinkOptions& link,
                           int ranks_per_machine);

}  // namespace lockstep::cli
