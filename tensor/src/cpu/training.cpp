#include <algorithm>
#include <cmath>
#include <vector>

#include "lockstep/internal/check.h"
#include "lockstep/internal/elementary.h"
#include "lockstep/tensor/ops.h"

#include "cpu/cpu_backend.h"
#include "cpu/parallel.h"

namespace lockstep::cpu {
namespace {

namespace elementary = internal::elementary;

/// Returns the loss of one sample, and writes its gradient.
float cross_entropy_row(float* grad, const float* logits, int64_t classes, int64_t label,
                        double smoothing) {
  const float largest = *std::max_element(logits, logits + classes);
  for (int64_t c = 0; c < classes; ++c) grad[c] = elementary::exp(logits[c] - largest);
  double total = 0;
  double logit_sum = 0;
  for (int64_t c = 0; c < classes; ++c) {
    total += grad[c];
    logit_sum += logits[c] - largest;
  }
  const double spread = smoothing / static_cast<double>(classes);
  for (int64_t c = 0; c < classes; ++c) {
    const double target = spread + (c == label ? 1 - smoothing : 0);
    grad[c] = static_cast<float>(grad[c] / total - target);
  }
  // Without smoothing, a logit of minus infinity in another class must not make the loss NaN.
  const double smoothed = smoothing > 0 ? spread * logit_sum : 0;
  return static_cast<float>(elementary::log(total) - (1 - smoothing) * (logits[label] - largest) -
                            smoothed);
}

/// A stretch of one parameter and its state.
struct Stretch {
  float* value;
  const float* grad;
  float* first_moment;
  float* second_moment;
  int64_t count;
  int64_t step;
};

/// One parallel loop covers all the parameters, large and small.
template <typename Update>
void for_each_stretch(std::span<ParameterUpdate> updates, const Update& update) {
  std::vector<Stretch> stretches;
  for (ParameterUpdate& parameter : updates) {
    const int64_t step = parameter.steps.defined() ? ++*parameter.steps.mutable_data<int64_t>() : 0;
    const Pieces pieces(parameter.value.numel(), elements_per_task);
    for (int64_t piece = 0; piece < pieces.count(); ++piece) {
      const auto part_of = [&](Tensor& tensor) {
        return tensor.defined() ? tensor.mutable_data<float>() + pieces[piece].begin : nullptr;
      };
      stretches.push_back({part_of(parameter.value),
                           parameter.grad.data<float>() + pieces[piece].begin,
                           part_of(parameter.first_moment), part_of(parameter.second_moment),
                           pieces[piece].size(), step});
    }
  }
  parallel_for(std::ssize(stretches), [&](int64_t index) { update(stretches[index]); });
}

void apply_sgd(const Stretch& stretch, const SgdRule& rule, float lr) {
  const auto momentum = static_cast<float>(rule.momentum);
  const auto decay = static_cast<float>(rule.weight_decay);
  const bool nesterov = rule.nesterov;
  const auto [value, grad, velocity, unused, count, step] = stretch;
  if (velocity == nullptr) {
    for (int64_t i = 0; i < count; ++i) value[i] -= lr * (grad[i] + decay * value[i]);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    const float slope = grad[i] + decay * value[i];
    const float speed = momentum * velocity[i] + slope;
    velocity[i] = speed;
    value[i] -= lr * (nesterov ? slope + momentum * speed : speed);
  }
}

void apply_adam(const Stretch& stretch, const AdamRule& rule, double lr) {
  const auto [value, grad, mean, square, count, step] = stretch;
  const auto decay = static_cast<float>(rule.decoupled_decay ? 0 : rule.weight_decay);
  const auto shrink = static_cast<float>(rule.decoupled_decay ? 1 - lr * rule.weight_decay : 1);
  const auto mean_rate = static_cast<float>(1 - rule.beta1);
  const auto square_rate = static_cast<float>(1 - rule.beta2);
  const auto epsilon = static_cast<float>(rule.epsilon);
  // Both averages start at zero, and these two make up for that.
  const auto step_size = static_cast<float>(lr / (1 - elementary::pow(rule.beta1, step)));
  const auto correction = static_cast<float>(std::sqrt(1 - elementary::pow(rule.beta2, step)));
  for (int64_t i = 0; i < count; ++i) {
    const float slope = grad[i] + decay * value[i];
    mean[i] += mean_rate * (slope - mean[i]);
    square[i] += square_rate * (slope * slope - square[i]);
    value[i] =
        shrink * value[i] - step_size * mean[i] / (std::sqrt(square[i]) / correction + epsilon);
  }
}

bool is_set(const Tensor& flag) {
  return flag.defined() && flag.item<uint8_t>() != 0;
}

}  // namespace

void CpuBackend::cross_entropy(CrossEntropyRows& out, const Tensor& logits, const Tensor& labels,
                               double smoothing) {
  const Tensor wide = widened(logits);
  const int64_t classes = logits.size(1);
  const auto* scores = wide.data<float>();
  const auto* targets = labels.data<int64_t>();
  auto* losses = out.losses.mutable_data<float>();
  auto* grads = out.grads.mutable_data<float>();
  parallel_for(Pieces(logits.size(0), elements_per_task / classes), [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      internal::require(0 <= targets[row] && targets[row] < classes,
                        "cross_entropy: sample {} has the label {}, but there are {} classes", row,
                        targets[row], classes);
      losses[row] = cross_entropy_row(grads + row * classes, scores + row * classes, classes,
                                      targets[row], smoothing);
    }
  });
}

void CpuBackend::sgd_update(std::span<ParameterUpdate> updates, const SgdRule& rule,
                            const StepControl& control) {
  if (is_set(control.skip)) return;
  const float lr = control.lr.item();
  for_each_stretch(updates, [&](const Stretch& stretch) { apply_sgd(stretch, rule, lr); });
}

void CpuBackend::adam_update(std::span<ParameterUpdate> updates, const AdamRule& rule,
                             const StepControl& control) {
  if (is_set(control.skip)) return;
  const float lr = control.lr.item();
  for_each_stretch(updates, [&](const Stretch& stretch) { apply_adam(stretch, rule, lr); });
}

void CpuBackend::unscale(Tensor& overflow, std::span<Tensor> grads, const Tensor& scale) {
  for (Tensor& grad : grads) {
    grad /= scale;
    const std::span values(grad.data<float>(), static_cast<size_t>(grad.numel()));
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
      overflow.fill(1);
  }
}

void CpuBackend::copy_each(std::span<Tensor> targets, std::span<const Tensor> sources,
                           const Tensor& condition) {
  if (condition.defined() && !is_set(condition)) return;
  for (size_t i = 0; i < targets.size(); ++i) targets[i].copy_from(sources[i]);
}

void CpuBackend::convert_each(std::span<Conversion> conversions) {
  for (auto& [target, source, adds] : conversions) {
    if (adds) {
      target += source;
    } else {
      target.copy_from(source);
    }
  }
}

void CpuBackend::clip_norm(Tensor& norm, std::span<Tensor> tensors, double most) {
  Tensor squares = Tensor::zeros({});
  for (const Tensor& tensor : tensors) squares += internal::sum_of_squares(tensor);
  unary(norm, UnaryOp::sqrt, squares);
  const Tensor scale = minimum(most / (norm + 1e-6), 1);
  for (Tensor& tensor : tensors) tensor *= scale;
}

}  // namespace lockstep::cpu
