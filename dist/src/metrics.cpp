#include "lockstep/dist/metrics.h"

#include "lockstep/internal/check.h"
#include "lockstep/tensor/ops.h"

#include "gather_records.h"

namespace lockstep::dist {
namespace {

/// The sum on the device is a float, so it moves into a double before it grows coarse.
constexpr int most_recent_batches = 1024;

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
  if (recent_batches_ == most_recent_batches) {
    earlier_sum_ = total();
    recent_batches_ = 0;
  }
  const Tensor term = mean.to(DType::float32) * count;
  recent_sum_ = recent_batches_++ == 0 ? term : recent_sum_ + term;
  count_ += count;
}

double RunningMean::total() const {
  return recent_batches_ == 0 ? earlier_sum_ : earlier_sum_ + recent_sum_.item();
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
