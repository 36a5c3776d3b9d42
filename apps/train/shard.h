#pragma once

#include <optional>

#include "lockstep/data/loader.h"

#include "train/rank.h"

namespace lockstep::train {

/// The training data of one virtual rank.
class Shard {
 public:
  /// It is one of `own` that this process reads.
  Shard(Rank& rank, int number, int own);
  Shard(const Shard&) = delete;
  Shard& operator=(const Shard&) = delete;
  ~Shard() = default;

  int number() const { return number_; }
  const data::Loader& loader() const { return loader_; }

  void begin_epoch(int64_t epoch, int64_t first_batch);
  data::Batch next_batch();

 private:
  data::Loader make_loader() const;

  Rank& rank_;
  int number_;
  int workers_;
  int64_t image_size_;
  data::DistributedSampler sampler_;
  data::Loader loader_;
  std::optional<data::Loader::Epoch> batches_;
};

}  // namespace lockstep::train
