#include "lockstep/internal/training_ops.h"

#include <vector>

#include "lockstep/internal/check.h"
#include "lockstep/internal/layout.h"

#include "backend.h"

namespace lockstep::internal {
namespace {

Backend& backend_for_step(std::span<const ParameterUpdate> updates, const StepControl& control) {
  require(!control.skip.defined() ||
              (control.skip.dtype() == DType::uint8 && control.skip.numel() == 1),
          "optimizer: expected one uint8 that says whether to skip, but got {}{}",
          control.skip.dtype(), control.skip.shape());
  require_same_device("optimizer", control.lr, control.skip);
  for (const ParameterUpdate& update : updates) {
    require_same_device("optimizer", control.lr, update.value);
    require(!update.first_moment.defined() || update.first_moment.device() == update.value.device(),
            "optimizer: the parameters have moved to {} since its last step; make a new one",
            update.value.device());
  }
  return backend_for(control.lr);
}

}  // namespace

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

void sgd_update(std::span<ParameterUpdate> updates, const SgdRule& rule,
                const StepControl& control) {
  backend_for_step(updates, control).sgd_update(updates, rule, control);
}

void adam_update(std::span<ParameterUpdate> updates, const AdamRule& rule,
                 const StepControl& control) {
  backend_for_step(updates, control).adam_update(updates, rule, control);
}

Tensor unscale(std::span<Tensor> grads, const Tensor& scale) {
  for (const Tensor& grad : grads) require_same_type_and_device("unscale", scale, grad);
  Tensor overflow = Tensor::zeros({}, {DType::uint8, scale.device()});
  backend_for(scale).unscale(overflow, grads, scale);
  return overflow;
}

void copy_each(std::span<Tensor> targets, std::span<const Tensor> sources,
               const Tensor& condition) {
  if (targets.empty()) return;
  for (size_t i = 0; i < targets.size(); ++i) {
    require_same_device("copy_each", targets.front(), targets[i]);
    require_same_type_and_device("copy_each", targets[i], sources[i]);
    require(targets[i].is_dense() && same_layout(targets[i], sources[i]),
            "copy_each: the tensors {} have gaps, or differ in layout", targets[i].shape());
  }
  require_same_device("copy_each", targets.front(), condition);
  backend_for(targets.front()).copy_each(targets, sources, condition);
}

void convert_each(std::span<Conversion> conversions) {
  if (conversions.empty()) return;
  for (const auto& [target, source, adds] : conversions) {
    for (const Tensor* tensor : {&target, &source}) {
      require_floating("convert_each", *tensor);
      require_same_device("convert_each", conversions.front().target, *tensor);
    }
    require(target.is_dense() && same_layout(target, source),
            "convert_each: the tensors {} have gaps, or differ in layout", target.shape());
  }
  backend_for(conversions.front().target).convert_each(conversions);
}

Tensor clip_norm(std::span<Tensor> tensors, double most) {
  std::vector<Tensor> filled;
  for (const Tensor& tensor : tensors) {
    require_same_device("clip_grad_norm", tensors.front(), tensor);
    if (tensor.numel() > 0) filled.push_back(tensor);
  }
  Tensor norm = Tensor::empty({}, {.device = tensors.front().device()});
  if (filled.empty()) return norm.fill(0);
  backend_for(norm).clip_norm(norm, filled, most);
  return norm;
}

}  // namespace lockstep::internal
