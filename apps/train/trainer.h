#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "lockstep/dist/ddp.h"
#include "lockstep/nn/loss_scaler.h"
#include "lockstep/nn/optimizers.h"
#include "lockstep/nn/schedule.h"

#include "train/checkpoint.h"
#include "train/plan.h"
#include "train/reporter.h"
#include "train/shard.h"

namespace lockstep::train {

/// The training step of one rank.
class Trainer {
 public:
  Trainer(const Config& config, const Plan& plan, dist::DistributedDataParallel& model,
          dist::Tracer& tracer, Reporter& reporter);

  /// Makes the step with this number, counted from 0, from the next batches of each shard.
  /// Returns its learning rate.
  double step(int64_t number, std::deque<Shard>& shards);

  // The state of the optimiser and of the loss scaler.
  void save_to(Checkpoint& checkpoint) const;
  void load_from(const Checkpoint& checkpoint);

 private:
  void play(Shard& shard, int64_t samples, const Rng& rng);
  void update(double lr);

  const Config& config_;
  const Plan& plan_;
  dist::DistributedDataParallel& model_;
  dist::Tracer& tracer_;
  Reporter& reporter_;
  std::unique_ptr<nn::Optimizer> optimizer_;
  std::optional<nn::LossScaler> scaler_;  ///< Only for fp16.
  nn::Schedule schedule_;
};

}  // namespace lockstep::train
