#pragma once

#include <optional>
#include <string>

#include "lockstep/nn/model_ema.h"
#include "lockstep/train/task.h"

#include "checkpoint/format.h"

namespace lockstep::train {

/// --model-ema. During an epoch's steps the module holds the raw weights, which the optimiser
/// updates, and at all other times their average. Without the flag, the two are the same.
///
/// Each rank averages its own buffers. Rank 0's are those of virtual rank 0 on any world size, and
/// they alone are validated and saved.
class WeightAverage {
 public:
  /// The model must outlive it.
  WeightAverage(const Options& options, nn::Module& model);

  void begin_steps();
  /// After each step, even one that fp16's scaler skips.
  void update();
  /// A collective.
  void end_steps(dist::ProcessGroup& group);

  /// What is saved as the model, wherever it is just now.
  StateDict model() const;
  /// Empty without the flag.
  StateDict raw_model() const;
  /// The module must have the checkpoint's `model` already.
  void load_from(const Checkpoint& checkpoint);

 private:
  nn::Module& model_;
  std::optional<double> decay_;
  /// Made for the first step, as a callback may set the initial weights until then.
  std::optional<nn::ModelEma> ema_;
  bool is_in_steps_ = false;
};

/// If the run is too short for the average to forget the initial weights.
std::optional<std::string> note_on_model_ema(const Options& options, const Plan& plan);

}  // namespace lockstep::train
