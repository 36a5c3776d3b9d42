#pragma once

#include <optional>

#include "lockstep/data/loader.h"

#include "train/rank.h"

namespace lockstep::train {

/// The training data of one virtual rank.
class Shard {
 public:
  /// It is one of `own` that this process reads, out of `all`.
  Shard(const Rank& rank, int number, int own, int all);
  Shard(const Shard&) = delete;
  Shard& operator=(const Shard&) = delete;
  ~Shard() = default;

  int number() const { return number_; }
  const data::Loader& loader() const { return loader_; }

  void begin_epoch(int64_t epoch, int64_t first_batch);
  data::Batch next_batch();

 private:
  int number_;
  data::DistributedSampler sampler_;
  data::Loader loader_;
  std::optional<data::Loader::Epoch> batches_;
};

}  // namespace lockstep::train
