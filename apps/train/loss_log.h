#pragma once

#include <cstdint>
#include <vector>

#include "lockstep/dist/process_group.h"

namespace lockstep::train {

struct BatchLoss {
  float mean;
  int64_t samples;
};

/// Keeps each batch's loss on the device until it is wanted, so that a step need not wait for it.
class LossLog {
 public:
  LossLog(int shards, Device device);

  void add(int shard, const Tensor& loss, int64_t samples);

  /// This rank's batches.
  std::vector<BatchLoss> own() const;

  /// A collective, between steps: empties the logs. The batches of all ranks come in an order that
  /// does not depend on which rank played which shard.
  std::vector<BatchLoss> collect(dist::ProcessGroup& group);

 private:
  struct Entry {
    int shard;
    int64_t samples;
  };

  int shards_;
  Tensor losses_;
  std::vector<Entry> entries_;
};

}  // namespace lockstep::train
