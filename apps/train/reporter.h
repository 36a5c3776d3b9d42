#pragma once

#include <chrono>
#include <optional>

#include "lockstep/dist/metrics.h"
#include "lockstep/nn/loss_scaler.h"

#include "train/console.h"
#include "train/plan.h"
#include "train/records.h"
#include "train/run_folder.h"

namespace lockstep::train {

/// Turns the trainer's losses into records for the console and metrics.jsonl. Its calls are
/// collectives: every rank has a reporter, though only rank 0 has a folder and a voice.
class Reporter {
 public:
  Reporter(const Config& config, const Plan& plan, dist::ProcessGroup& group, Console& console,
           RunFolder* folder);

  /// Reports the loss scale too, and lets an overflow pass while the scaler can still answer it.
  void follow(const nn::LossScaler& scaler) { scaler_ = &scaler; }

  void begin_epoch();
  void batch_done(const Tensor& loss, int64_t samples);
  void step_done(double lr);
  /// Stops the epoch's clock, so that validation does not count as training.
  void end_training();
  void end_epoch(std::optional<dist::ValidationResult> validation);

  const RunRecord& totals() const { return totals_; }

 private:
  /// The training since some moment.
  struct Stretch {
    double seconds() const;

    dist::RunningMean loss{};
    int64_t images = 0;
    std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  };

  double checked_loss(const Stretch& stretch);
  std::optional<Scaling> scaling() const;

  const Plan& plan_;
  dist::ProcessGroup& group_;
  Console& console_;
  RunFolder* folder_;
  const nn::LossScaler* scaler_ = nullptr;
  int64_t print_freq_;
  Stretch since_record_;
  Stretch this_epoch_;
  EpochRecord epoch_{};
  RunRecord totals_;
  int64_t earlier_images_ = 0;
  double earlier_seconds_ = 0;
};

}  // namespace lockstep::train
