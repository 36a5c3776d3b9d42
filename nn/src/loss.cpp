#include "lockstep/nn/loss.h"

#include <string_view>

#include "lockstep/autograd/function.h"
#include "lockstep/autograd/ops.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/training_ops.h"
#include "lockstep/tensor/indexing.h"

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

Variable label_losses(const Variable& logits, const Tensor& labels, double smoothing) {
  const auto rows = internal::cross_entropy_rows(logits.value(), labels, smoothing);
  return autograd::record("cross_entropy", rows.losses, {logits}, {rows.grads},
                          [](const autograd::Context& context) -> autograd::Gradients {
                            return {context.saved(0) * context.grad().unsqueeze(1)};
                          });
}

/// `shares` says how much each class's -log(probability) counts.
Variable shared_losses(const Variable& logits, const Tensor& shares) {
  return sum(log_softmax(logits.to(DType::float32), 1) * -shares, {1});
}

Variable soft_target_losses(const Variable& logits, const Tensor& targets, const Tensor& weight,
                            double smoothing) {
  Tensor shares = targets.to(DType::float32);
  if (smoothing > 0) {
    shares = shares * (1 - smoothing) + smoothing / static_cast<double>(logits.size(1));
  }
  return shared_losses(logits, weight.defined() ? shares * weight : shares);
}

/// With weights, an ignored index, or both.
Variable weighted_label_loss(const Variable& logits, const Tensor& labels, const Tensor& weight,
                             const CrossEntropyOptions& options) {
  const auto& [smoothing, reduction, ignore_index] = options;
  const Tensor numbers = labels.to(DType::int64);
  const Tensor kept = ignore_index ? not_equal(numbers, *ignore_index) : Tensor();
  const Tensor classes = ignore_index ? numbers * kept : numbers;

  Variable losses = label_losses(logits, classes, weight.defined() ? 0 : smoothing);
  Tensor counts = kept;
  if (weight.defined()) {
    counts = index_select(weight, 0, classes);
    if (ignore_index) counts *= kept;
    losses = losses * (counts * (1 - smoothing));
    if (smoothing > 0) {
      const double spread = smoothing / static_cast<double>(logits.size(1));
      losses = losses + shared_losses(logits, weight * spread);
    }
  }
  // A product would let through the infinite loss of an ignored sample, as NaN.
  if (ignore_index) losses = where(kept, losses, Tensor::zeros({}, {.device = kept.device()}));
  if (reduction != Reduction::mean) return reduce_losses(losses, reduction);
  return sum(losses) / sum(counts).to(DType::float32);
}

void check_cross_entropy(const Tensor& logits, const Tensor& labels, const Tensor& weight,
                         const CrossEntropyOptions& options) {
  using internal::require;
  require(logits.defined() && labels.defined(), "cross_entropy: a tensor is undefined");
  require(is_floating(logits.dtype()) && logits.ndim() == 2 && logits.size(1) > 0,
          "cross_entropy: expected floating-point logits [N, classes], but got {}{}",
          logits.dtype(), logits.shape());
  require(0 <= options.label_smoothing && options.label_smoothing <= 1,
          "cross_entropy: label smoothing must be from 0 to 1, but is {}", options.label_smoothing);
  require(!weight.defined() || weight.shape() == Shape{logits.size(1)},
          "cross_entropy: expected a weight for each of {} classes, but got {}", logits.size(1),
          weight.shape());
  for (const Tensor* other : {&labels, &weight}) {
    if (other->defined() && other->device() != logits.device()) {
      internal::fail("cross_entropy: expected tensors on one device, but got {} and {}",
                     logits.device(), other->device());
    }
  }
  if (!is_floating(labels.dtype())) return;
  require(labels.shape() == logits.shape(),
          "cross_entropy: expected integer labels, or soft targets {}, but got {}{}",
          logits.shape(), labels.dtype(), labels.shape());
  require(!options.ignore_index, "cross_entropy: soft targets have no index to ignore");
}

}  // namespace

Variable cross_entropy(const Variable& logits, const Tensor& labels,
                       const CrossEntropyOptions& options) {
  if (is_floating(labels.dtype()) || options.ignore_index) {
    return cross_entropy(logits, labels, Tensor(), options);
  }
  return reduce_losses(label_losses(logits, labels, options.label_smoothing), options.reduction);
}

Variable cross_entropy(const Variable& logits, const Tensor& labels, const Tensor& weight,
                       const CrossEntropyOptions& options) {
  check_cross_entropy(logits.value(), labels, weight, options);
  const Tensor wide = weight.defined() ? weight.to(DType::float32) : weight;
  const auto& [smoothing, reduction, ignore_index] = options;
  if (is_floating(labels.dtype())) {
    return reduce_losses(soft_target_losses(logits, labels, wide, smoothing), reduction);
  }
  if (wide.defined() || ignore_index) return weighted_label_loss(logits, labels, wide, options);
  return reduce_losses(label_losses(logits, labels, smoothing), reduction);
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
