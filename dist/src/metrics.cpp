#include "lockstep/dist/metrics.h"

#include "lockstep/dist/gather_records.h"
#include "lockstep/internal/check.h"
#include "lockstep/tensor/ops.h"

namespace lockstep::dist {
namespace {

/// A sum on the device is a float, so a new one starts before it grows coarse.
constexpr int batches_per_sum = 1024;

struct Tally {
  double sum = 0;
  int64_t count = 0;
};

}  // namespace

void RunningMean::add(const Tensor& mean, int64_t count) {
  lockstep::internal::require(mean.defined() && mean.numel() == 1 && count >= 0,
                              "RunningMean: expected one number and a count, but got {} and {}",
                              mean.shape(), count);
  if (count == 0) return;
  const Tensor term = mean.to(DType::float32) * count;
  if (batches_++ % batches_per_sum == 0) {
    sums_.push_back(term);
  } else {
    sums_.back() = sums_.back() + term;
  }
  count_ += count;
}

double RunningMean::total() const {
  double total = 0;
  for (const Tensor& sum : sums_) total += sum.item();
  return total;
}

double RunningMean::local() const {
  return total() / static_cast<double>(count_);
}

double RunningMean::reduce(ProcessGroup& group) const {
  Tally all;
  for (const Tally& part : internal::gather_records<Tally>(group, {{total(), count_}})) {
    all.sum += part.sum;
    all.count += part.count;
  }
  return all.sum / static_cast<double>(all.count);
}

}  // namespace lockstep::dist
