#include "lockstep/internal/training_ops.h"

#include "lockstep/internal/check.h"

#include "backend.h"

namespace lockstep::internal {

CrossEntropyRows cross_entropy_rows(const Tensor& logits, const Tensor& labels, double smoothing) {
  require_floating("cross_entropy", logits);
  require_same_device("cross_entropy", logits, labels);
  require(logits.ndim() == 2 && logits.size(1) > 0 && labels.shape() == Shape{logits.size(0)},
          "cross_entropy: expected logits [N, classes] and labels [N], but got {} and {}",
          logits.shape(), labels.shape());
  require(!is_floating(labels.dtype()), "cross_entropy: expected integer labels, but got {}",
          labels.dtype());
  require(0 <= smoothing && smoothing <= 1,
          "cross_entropy: label smoothing must be from 0 to 1, but is {}", smoothing);

  CrossEntropyRows out{Tensor::empty(labels.shape(), {.device = logits.device()}),
                       Tensor::empty(logits.shape(), {.device = logits.device()})};
  if (logits.numel() > 0) {
    backend_for(logits).cross_entropy(out, logits.contiguous(),
                                      labels.to(DType::int64).contiguous(), smoothing);
  }
  return out;
}

void sgd_update(std::span<ParameterUpdate> updates, const SgdRule& rule) {
  if (!updates.empty()) backend_for(updates.front().value).sgd_update(updates, rule);
}

void adam_update(std::span<ParameterUpdate> updates, const AdamRule& rule) {
  if (!updates.empty()) backend_for(updates.front().value).adam_update(updates, rule);
}

}  // namespace lockstep::internal
