#pragma once

#include <chrono>
#include <vector>

#include "lockstep/dist/ddp.h"
#include "lockstep/train/callback.h"

#include "explain/explanations.h"
#include "logging/console.h"

namespace lockstep::train {

/// --explain and --trace, which share the tracer's spans.
class Profiler final : public Callback {
 public:
  using Clock = std::chrono::steady_clock;

  /// `real_group` is the one behind the tracer and any simulated link.
  Profiler(Console& console, dist::Tracer& tracer, dist::ProcessGroup& real_group,
           const dist::DistributedDataParallel& ddp, Clock::time_point started)
      : console_(console),
        tracer_(tracer),
        real_group_(real_group),
        ddp_(ddp),
        counted_until_(started) {}

  void on_start(Context& run) override;
  void on_epoch_start(Context& run) override;
  void on_step_start(Context& run) override;
  void on_step_end(Context& run) override;
  void on_steps_end(Context& run) override;
  void on_validation_end(Context& run, const Scores& scores) override;
  void on_epoch_end(Context& run, const Log& log, const std::optional<Scores>& scores) override;
  void on_interrupt(Context& run) override { explain_time_of_epoch(run); }
  void on_end(Context& run, const Result& result) override;

  /// Of the latest epoch. Empty without --explain.
  const std::vector<TimeSplit>& time_by_rank() const { return time_by_rank_; }

 private:
  /// Adds the seconds since the last call to that part of the epoch and of the run.
  void count_time(double WallTime::* part);
  void explain_time_of_epoch(Context& run);
  void take_spans(const Options& options);
  void write_trace(Context& run);

  Console& console_;
  dist::Tracer& tracer_;
  dist::ProcessGroup& real_group_;
  const dist::DistributedDataParallel& ddp_;
  Clock::time_point counted_until_;
  bool is_tracing_ = false;
  std::vector<dist::Span> trace_;
  TimeSplitter splitter_;
  std::vector<TimeSplit> time_by_rank_;
  int64_t epoch_ = 0;
  WallTime in_epoch_;
  WallTime in_run_;
};

}  // namespace lockstep::train
