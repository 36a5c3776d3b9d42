#pragma once

#include <memory>
#include <optional>

#include "lockstep/data/loader.h"
#include "lockstep/dist/ddp.h"
#include "lockstep/nn/loss_scaler.h"
#include "lockstep/nn/optimizers.h"
#include "lockstep/nn/schedule.h"

#include "train/plan.h"
#include "train/reporter.h"

namespace lockstep::train {

/// The training loop of one rank.
class Trainer {
 public:
  Trainer(const Config& config, const Plan& plan, dist::DistributedDataParallel& model, int shard,
          Reporter& reporter);

  bool is_done() const { return step_ == plan_.steps; }

  /// Trains until the epoch or the run ends.
  void train_epoch(data::Loader::Epoch batches);

 private:
  void train_step(data::Loader::Epoch& batches, int64_t samples);
  void update();

  const Config& config_;
  const Plan& plan_;
  dist::DistributedDataParallel& model_;
  Reporter& reporter_;
  std::unique_ptr<nn::Optimizer> optimizer_;
  std::optional<nn::LossScaler> scaler_;  ///< Only for fp16.
  nn::Schedule schedule_;
  Rng dropout_rng_;
  int64_t step_ = 0;
};

}  // namespace lockstep::train
