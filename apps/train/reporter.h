#pragma once

#include <chrono>
#include <optional>

#include "lockstep/nn/loss_scaler.h"

#include "train/loss_log.h"
#include "train/plan.h"
#include "train/rank.h"
#include "train/records.h"
#include "train/run_state.h"

namespace lockstep::train {

[[noreturn]] void report_divergence(const std::string& what, int64_t step);

/// Turns the trainer's losses into records for the console, metrics.jsonl and TensorBoard. Its
/// calls are collectives: every rank has a reporter, though only rank 0 has a folder and a voice.
class Reporter {
 public:
  Reporter(Rank& rank, const Plan& plan, RunState& state);

  /// Reports the loss scale too, and lets an overflow pass while the scaler can still answer it.
  void follow(const nn::LossScaler& scaler) { scaler_ = &scaler; }

  /// Starts the clock.
  void begin_epoch();
  void batch_done(int shard, const Tensor& loss, int64_t samples);
  void step_done(double lr);
  /// Brings the state's losses and time up to date. Throws if training has diverged, or a
  /// picture could not be read.
  void catch_up();
  /// After catch_up(), and at --max-steps too.
  void report_epoch(const std::optional<dist::ValidationResult>& validation,
                    std::vector<TimeSplit> time_by_rank);

  /// Without the validation.
  RunRecord totals() const;

 private:
  using Clock = std::chrono::steady_clock;

  double seconds_on_clock() const;
  void show_progress() const;
  std::optional<Scaling> scaling() const;

  Rank& rank_;
  const Plan& plan_;
  RunState& state_;
  const nn::LossScaler* scaler_ = nullptr;
  int64_t print_freq_;
  LossLog log_;
  Effort since_record_;
  Clock::time_point clock_start_;
};

}  // namespace lockstep::train
