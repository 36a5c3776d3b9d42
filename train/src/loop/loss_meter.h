#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "lockstep/train/callback.h"

#include "loop/progress.h"

namespace lockstep::train {

[[noreturn]] void report_divergence(const std::string& what, int64_t step);

/// Adds the batches' losses, times and bytes to a Progress. Each loss stays on the device until it
/// is wanted, so that a step need not wait for it.
class LossMeter {
 public:
  LossMeter(const Plan& plan, Progress& progress, Device device);

  void start_epoch();
  void add(int virtual_rank, const Tensor& mean_loss, int64_t samples);
  void add_step(int64_t bytes_sent);
  bool is_flushed() const { return batches_.empty(); }
  /// A collective, between steps. Throws if a loss is not finite, unless fp16 `may_overflow`.
  void flush(dist::ProcessGroup& group, bool may_overflow);

  // After flush(). They leave the learning rate and the loss scale open.
  Log take_step_log();
  Log epoch_log() const;
  Log run_log() const;
  void finish_epoch();

  /// For the progress bar: the epoch so far, with the losses that this rank knows. Its `seconds`
  /// are those of the whole run.
  Log estimate() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Batch {
    int virtual_rank;
    int64_t samples;
  };

  std::vector<float> own_losses() const;
  double unflushed_seconds() const;
  Log log_of(const LossSum& loss, const Throughput& throughput) const;

  const Plan& plan_;
  Progress& progress_;
  std::vector<Batch> batches_;
  Tensor losses_;
  Throughput unflushed_;
  Throughput since_log_;
  Clock::time_point flushed_at_;
};

}  // namespace lockstep::train
