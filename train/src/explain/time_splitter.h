#pragma once

#include <string>
#include <utility>
#include <vector>

#include "lockstep/dist/trace.h"

namespace lockstep::train {

/// The seconds that one rank spent on an epoch's steps.
struct TimeSplit {
  double busy() const { return data + compute; }
  double total() const { return busy() + communication + waiting + other; }

  double data = 0;
  double compute = 0;
  double communication = 0;  ///< Standing still for collectives, as far as every rank had to.
  double waiting = 0;  ///< Standing still for longer than that, because another rank was late.
  double other = 0;
};

/// What --explain has found in an epoch.
struct EpochProfile {
  std::vector<TimeSplit> time_by_rank{};
  double bytes_sent_per_step = 0;
  std::string link_advice{};  ///< Empty on a single rank.
};

/// Adds up an epoch's spans.
///
/// A rank that stands still for a collective cannot tell whether data is moving or a peer is late.
/// But the rank that came last waited for nobody. So the shortest wait on any rank counts as
/// communication, and what the others stood still beyond that as waiting.
class TimeSplitter {
 public:
  void add(const std::vector<dist::Span>& spans);

  /// A collective: each rank's split. `seconds` is the time of this rank's steps, spans or not.
  std::vector<TimeSplit> finish(dist::ProcessGroup& group, double seconds);

  int64_t take_collective_count() { return std::exchange(collectives_, 0); }

 private:
  int64_t collectives_ = 0;
  TimeSplit own_;
  std::vector<float> waits_;  ///< All ranks have the same ones in the same order.
};

}  // namespace lockstep::train
