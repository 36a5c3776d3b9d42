#include <cmath>

#include "cuda/cuda_backend.h"
#include "cuda/kernels/tensor_table.cuh"
#include "cuda/memory.h"

namespace lockstep::cuda {
namespace {

struct Parameter {
  float* value;
  const float* grad;
  float* first_moment;
  float* second_moment;
  int64_t* steps;
  int64_t count;
  bool is_aligned;
};

using Parameters = TensorTable<Parameter>;

std::vector<Parameter> entries_for(std::span<ParameterUpdate> updates) {
  std::vector<Parameter> entries;
  for (auto& [value, grad, first, second, steps] : updates) {
    entries.push_back(
        {mutable_address_of<float>(value), address_of<float>(grad),
         mutable_address_of<float>(first), mutable_address_of<float>(second),
         mutable_address_of<int64_t>(steps), value.numel(),
         is_aligned(value) && is_aligned(grad) && is_aligned(first) && is_aligned(second)});
  }
  return entries;
}

struct Control {
  explicit Control(const StepControl& control)
      : lr(address_of<float>(control.lr)), skip(address_of<uint8_t>(control.skip)) {}

  __device__ bool skips() const { return skip != nullptr && *skip != 0; }

  const float* lr;
  const uint8_t* skip;
};

struct Sgd {
  float momentum;
  float decay;
  bool nesterov;
};

__global__ void apply_sgd(const __grid_constant__ Parameters table, Sgd rule, Control control) {
  if (control.skips()) return;
  const float lr = *control.lr;
  table.for_each_pack([&]<int Width>(const Parameter& parameter, int64_t at, WidthOf<Width>) {
    const bool has_velocity = parameter.first_moment != nullptr;
    const auto grad = load<Width>(parameter.grad + at);
    auto value = load<Width>(parameter.value + at);
    auto velocity = has_velocity ? load<Width>(parameter.first_moment + at) : Floats<Width>{};
    for (int i = 0; i < Width; ++i) {
      const float slope = grad[i] + rule.decay * value[i];
      velocity[i] = rule.momentum * velocity[i] + slope;
      value[i] -= lr * (rule.nesterov ? slope + rule.momentum * velocity[i] : velocity[i]);
    }
    store(parameter.value + at, value);
    if (has_velocity) store(parameter.first_moment + at, velocity);
  });
}

struct Adam {
  float mean_rate;  ///< 1 - beta1
  float square_rate;
  float log_beta1;
  float log_beta2;
  float epsilon;
  float decay_in_grad;
  float decay_in_value;
};

/// A launch of its own, because other blocks would still be reading the count.
__global__ void count_steps(const __grid_constant__ Parameters table, Control control) {
  if (control.skips()) return;
  table.for_each_pack([](const Parameter& parameter, int64_t at, auto /*width*/) {
    if (at == 0) ++*parameter.steps;
  });
}

__global__ void apply_adam(const __grid_constant__ Parameters table, Adam rule, Control control) {
  if (control.skips()) return;
  const float lr = *control.lr;
  table.for_each_pack([&]<int Width>(const Parameter& parameter, int64_t at, WidthOf<Width>) {
    // 1 - beta^steps, without the cancellation that would cost float most of its digits.
    const auto steps = static_cast<float>(*parameter.steps);
    const float step_size = lr / -expm1f(steps * rule.log_beta1);
    const float correction = sqrtf(-expm1f(steps * rule.log_beta2));

    const auto grad = load<Width>(parameter.grad + at);
    auto value = load<Width>(parameter.value + at);
    auto mean = load<Width>(parameter.first_moment + at);
    auto square = load<Width>(parameter.second_moment + at);
    for (int i = 0; i < Width; ++i) {
      const float slope = grad[i] + rule.decay_in_grad * value[i];
      mean[i] += rule.mean_rate * (slope - mean[i]);
      square[i] += rule.square_rate * (slope * slope - square[i]);
      value[i] = (1 - lr * rule.decay_in_value) * value[i] -
                 step_size * mean[i] / (sqrtf(square[i]) / correction + rule.epsilon);
    }
    store(parameter.value + at, value);
    store(parameter.first_moment + at, mean);
    store(parameter.second_moment + at, square);
  });
}

}  // namespace

void CudaBackend::sgd_update(std::span<ParameterUpdate> updates, const SgdRule& rule,
                             const StepControl& control) {
  const Sgd sgd{static_cast<float>(rule.momentum), static_cast<float>(rule.weight_decay),
                rule.nesterov};
  launch_over(stream_, entries_for(updates), apply_sgd, sgd, Control(control));
}

void CudaBackend::adam_update(std::span<ParameterUpdate> updates, const AdamRule& rule,
                              const StepControl& control) {
  const auto decay = static_cast<float>(rule.weight_decay);
  const Adam adam{.mean_rate = static_cast<float>(1 - rule.beta1),
                  .square_rate = static_cast<float>(1 - rule.beta2),
                  .log_beta1 = static_cast<float>(std::log(rule.beta1)),
                  .log_beta2 = static_cast<float>(std::log(rule.beta2)),
                  .epsilon = static_cast<float>(rule.epsilon),
                  .decay_in_grad = rule.decoupled_decay ? 0 : decay,
                  .decay_in_value = rule.decoupled_decay ? decay : 0};
  const std::vector<Parameter> entries = entries_for(updates);
  std::vector<Parameter> counters = entries;
  for (Parameter& counter : counters) counter.count = 1;
  launch_over(stream_, counters, count_steps, Control(control));
  launch_over(stream_, entries, apply_adam, adam, Control(control));
}

}  // namespace lockstep::cuda
