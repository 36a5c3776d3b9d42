#pragma once

#include <deque>
#include <optional>

#include "train/observer.h"
#include "train/stop_signal.h"
#include "train/trainer.h"

namespace lockstep::train {

/// The epochs of a run: steps, validation and checkpoints, from wherever its state stands.
class Training {
 public:
  Training(Rank& rank, dist::DistributedDataParallel& model);

  /// Goes on until the run is over, or a signal stops it. Either way it leaves a checkpoint.
  void run();

  const std::optional<Stop>& stopped_by() const { return stop_.heard(); }
  RunRecord record() const;
  const Details& details() const { return details_; }

 private:
  bool is_between_epochs() const;
  bool is_out_of_patience() const;
  void introduce();
  void train_epoch();
  void end_epoch();
  void save_checkpoint();

  Rank& rank_;
  RunState state_;
  std::deque<Shard> shards_;
  Plan plan_;
  Details details_;
  Observer observer_;
  Reporter reporter_;
  Trainer trainer_;
  StopSignal stop_;
  int64_t checkpoint_every_;
  std::optional<dist::ValidationResult> validation_;
};

}  // namespace lockstep::train
