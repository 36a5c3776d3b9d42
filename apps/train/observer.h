#pragma once

#include <chrono>
#include <vector>

#include "train/details.h"
#include "train/explain/time_splitter.h"
#include "train/explain/time_text.h"
#include "train/rank.h"

namespace lockstep::train {

/// Follows the steps for --explain and --trace, and does nothing without them. Its calls are
/// collectives.
class Observer {
 public:
  explicit Observer(Rank& rank);

  void explain_plan(const Details& details, const std::vector<int>& own_virtual_ranks = {});

  // The parts of an epoch, in order.
  void begin_epoch(int64_t number);
  void begin_step(int64_t number) const;
  void end_step();
  void end_steps();
  void end_validation();
  void end_saving();

  /// After end_steps(). Empty without --explain.
  const std::vector<TimeSplit>& time_by_rank() const { return time_by_rank_; }

  /// Sums up, and writes the trace if the run was shorter than its window.
  void end_run();

 private:
  using Clock = std::chrono::steady_clock;

  /// Adds the seconds since the last call to that part of the epoch and of the run.
  void charge(double WallTime::* part);
  void take_spans();
  void write_trace();

  Rank& rank_;
  bool is_tracing_;
  std::vector<dist::Span> trace_;
  TimeSplitter splitter_;
  std::vector<TimeSplit> time_by_rank_;
  int64_t epoch_ = 0;
  WallTime in_epoch_;
  WallTime in_run_;
  Clock::time_point charged_until_;
};

}  // namespace lockstep::train
