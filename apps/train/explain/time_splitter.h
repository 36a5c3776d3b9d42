#pragma once

#include <vector>

#include "lockstep/dist/trace.h"

#include "train/records.h"

namespace lockstep::train {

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

 private:
  TimeSplit own_;
  std::vector<float> waits_;  ///< All ranks have the same ones in the same order.
};

}  // namespace lockstep::train
