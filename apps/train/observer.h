#pragma once

#include <chrono>
#include <vector>

#include "train/details.h"
#include "train/explain.h"
#include "train/rank.h"
#include "train/time_splitter.h"

namespace lockstep::train {

/// Follows the steps for --explain and --trace, and does nothing without them. Its calls are
/// collectives.
class Observer {
 public:
  explicit Observer(Rank& rank);

  void explain_plan(const Details& details);

  // The parts of an epoch, in order.
  void begin_epoch(int64_t number);
  void begin_step(int64_t number);
  void end_step();
  void end_steps();
  void end_validation();
  void end_saving();

  /// After end_steps(). Empty without --explain.
  const std::vector<TimeSplit>& time_by_rank() const { return epoch_.by_rank; }

  /// Writes the trace, if the run was shorter than its window.
  void end_run();

 private:
  using Clock = std::chrono::steady_clock;

  /// The seconds since the last call.
  double lap();
  void take_spans();
  void write_trace();

  Rank& rank_;
  bool is_tracing_;
  int64_t steps_seen_ = 0;
  std::vector<dist::Span> trace_;
  TimeSplitter splitter_;
  EpochTime epoch_;
  Clock::time_point lap_start_;
};

}  // namespace lockstep::train
