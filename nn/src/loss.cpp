#include "lockstep/nn/loss.h"

#include <string_view>

#include "lockstep/autograd/function.h"
#include "lockstep/autograd/ops.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/training_ops.h"

namespace lockstep::nn {
namespace {

Variable reduce_losses(const Variable& losses, Reduction reduction) {
  if (reduction == Reduction::none) return losses;
  return reduction == Reduction::sum ? sum(losses) : mean(losses);
}

void check_input_and_target(std::string_view loss, const Tensor& input, const Tensor& target) {
  internal::require(input.defined() && target.defined(), "{}: a tensor is undefined", loss);
  internal::require(is_floating(input.dtype()), "{}: expected a floating-point input, but got {}",
                    loss, input.dtype());
  internal::require(input.shape() == target.shape(),
                    "{}: expected an input and a target of one shape, but got {} and {}", loss,
                    input.shape(), target.shape());
  internal::require(input.device() == target.device(),
                    "{}: expected tensors on one device, but got {} and {}", loss, input.device(),
                    target.device());
}

/// NaN passes, so that a loss scaler can skip the step.
void check_probabilities(std::string_view role, const Tensor& values) {
  if (values.device() != Device::cpu() || values.numel() == 0) return;
  const float lowest = min(values).item();
  const float highest = max(values).item();
  if (lowest < 0 || highest > 1) {
    internal::fail("binary_cross_entropy: the {} must be from 0 to 1, but is from {} to {}", role,
                   lowest, highest);
  }
}

/// log(1 + x), with what the rounding of 1 + x lost added back. Below 0.5 that sum is exact.
Tensor log_one_plus(const Tensor& x) {
  const Tensor rounded = 1 + x;
  return log(rounded) + (x - (rounded - 1)) / maximum(rounded, 0.5);
}

struct ClampedLogs {
  explicit ClampedLogs(const Tensor& p)
      : of_p(maximum(log(p), lowest)), of_complement(maximum(log_one_plus(-p), lowest)) {}

  static constexpr double lowest = -100;
  Tensor of_p;
  Tensor of_complement;
};

autograd::Gradients binary_cross_entropy_backward(const autograd::Context& context) {
  const Tensor& p = context.saved(0);
  autograd::Gradients grads(2);
  if (context.needs(0)) {
    grads[0] = context.grad() * (p - context.saved(1)) / maximum((1 - p) * p, 1e-12);
  }
  if (context.needs(1)) {
    const ClampedLogs logs(p);
    grads[1] = (logs.of_complement - logs.of_p) * context.grad();
  }
  return grads;
}

autograd::Gradients binary_cross_entropy_with_logits_backward(const autograd::Context& context) {
  const Tensor& x = context.saved(0);
  autograd::Gradients grads(2);
  if (context.needs(0)) grads[0] = (sigmoid(x) - context.saved(1)) * context.grad();
  if (context.needs(1)) grads[1] = -x * context.grad();
  return grads;
}

}  // namespace

Variable cross_entropy(const Variable& logits, const Tensor& labels,
                       const CrossEntropyOptions& options) {
  const auto rows = internal::cross_entropy_rows(logits.value(), labels, options.label_smoothing);
  const Variable losses =
      autograd::record("cross_entropy", rows.losses, {logits}, {rows.grads},
                       [](const autograd::Context& context) -> autograd::Gradients {
                         return {context.saved(0) * context.grad().unsqueeze(1)};
                       });
  return reduce_losses(losses, options.reduction);
}

Variable mse_loss(const Variable& input, const Variable& target, const LossOptions& options) {
  check_input_and_target("mse_loss", input.value(), target.value());
  const Variable difference = input.to(DType::float32) - target.to(DType::float32);
  const Tensor value = difference.value();
  const Variable losses =
      autograd::record("mse_loss", value * value, {difference}, {value},
                       [](const autograd::Context& context) -> autograd::Gradients {
                         return {2 * context.saved(0) * context.grad()};
                       });
  return reduce_losses(losses, options.reduction);
}

Variable binary_cross_entropy(const Variable& input, const Variable& target,
                              const LossOptions& options) {
  check_input_and_target("binary_cross_entropy", input.value(), target.value());
  const Tensor p = input.value().to(DType::float32);
  const Tensor t = target.value().to(DType::float32);
  check_probabilities("input", p);
  check_probabilities("target", t);
  const ClampedLogs logs(p);
  const Tensor losses = logs.of_complement * (t - 1) - logs.of_p * t;
  return reduce_losses(autograd::record("binary_cross_entropy", losses, {input, target}, {p, t},
                                        binary_cross_entropy_backward),
                       options.reduction);
}

Variable binary_cross_entropy_with_logits(const Variable& logits, const Variable& target,
                                          const LossOptions& options) {
  check_input_and_target("binary_cross_entropy_with_logits", logits.value(), target.value());
  const Tensor x = logits.value().to(DType::float32);
  const Tensor t = target.value().to(DType::float32);
  // exp() cannot overflow here, and its small term comes last, after the large ones have cancelled.
  const Tensor losses = x * (1 - t) - minimum(x, 0) + log_one_plus(exp(-abs(x)));
  return reduce_losses(
      autograd::record("binary_cross_entropy_with_logits", losses, {logits, target}, {x, t},
                       binary_cross_entropy_with_logits_backward),
      options.reduction);
}

}  // namespace lockstep::nn
