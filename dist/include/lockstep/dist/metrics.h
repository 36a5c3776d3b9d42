#pragma once

#include <cstdint>
#include <vector>

#include "lockstep/dist/process_group.h"

namespace lockstep::dist {

/// The mean of a metric over samples. It keeps a sum and a count, because a mean of means is
/// wrong when batches or ranks differ in size.
class RunningMean {
 public:
  /// Adds a batch of `count` samples, from its one-element `mean`. The sum stays on the device.
  void add(const Tensor& mean, int64_t count);

  /// Over this rank's samples. NaN if there are none.
  double local() const;
  /// A collective: over all ranks' samples, with the same bits on each.
  double reduce(ProcessGroup& group) const;

 private:
  double total() const;

  std::vector<Tensor> sums_;
  int64_t batches_ = 0;
  int64_t count_ = 0;
};

}  // namespace lockstep::dist
