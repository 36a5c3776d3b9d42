#include "lockstep/nn/loss_scaler.h"

#include <algorithm>

#include "lockstep/autograd/ops.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/training_ops.h"
#include "lockstep/tensor/ops.h"

namespace lockstep::nn {

using internal::require;

namespace {

/// Gradients of zero never overflow, and the scale must not grow to infinity on them.
constexpr double max_scale = 0x1p64;

}  // namespace

LossScaler::LossScaler(Module& module, Optimizer& optimizer, const LossScalerOptions& options)
    : optimizer_(optimizer), options_(options) {
  require(0 < options.min_scale && options.min_scale <= options.initial_scale &&
              options.initial_scale <= max_scale,
          "LossScaler: expected 0 < min_scale <= initial_scale <= 2^64, but they are {} and {}",
          options.min_scale, options.initial_scale);
  require(options.growth_interval > 0, "LossScaler: growth_interval cannot be {}",
          options.growth_interval);
  const Device device = optimizer.parameters().front().value().device();
  scale_ = Tensor::full({}, options.initial_scale, {.device = device});
  good_steps_ = Tensor::zeros({}, {DType::int64, device});
  skipped_steps_ = Tensor::zeros({}, {DType::int64, device});
  for (const auto& [name, buffer] : module.named_buffers()) {
    require(buffer.value().is_dense() && buffer.value().device() == device,
            "LossScaler: the buffer {} is not a dense tensor on {}", name, device);
    buffers_.push_back(buffer.value());
    saved_buffers_.push_back(Tensor::empty_like(buffer.value()));
  }
}

void LossScaler::begin_step() {
  internal::copy_each(saved_buffers_, buffers_);
  overflow_ = Tensor();
  in_step_ = true;
}

Variable LossScaler::scale(const Variable& loss) const {
  return loss.to(DType::float32) * Variable(scale_);
}

void LossScaler::unscale() {
  require(in_step_, "LossScaler: call begin_step() before each step's forward pass");
  if (overflow_.defined()) return;
  std::vector<Tensor> grads;
  for (const Variable& parameter : optimizer_.parameters()) {
    if (parameter.grad().defined()) grads.push_back(parameter.grad());
  }
  overflow_ = internal::unscale(grads, scale_);
}

void LossScaler::step() {
  unscale();
  optimizer_.step_unless(overflow_);
  internal::copy_each(buffers_, saved_buffers_, overflow_);
  adjust_scale();
  overflow_ = Tensor();
  in_step_ = false;
}

StateDict LossScaler::state_dict() const {
  return {{"scale", scale_}, {"good_steps", good_steps_}, {"skipped_steps", skipped_steps_}};
}

// NOLINTNEXTLINE(readability-make-member-function-const): it writes to its tensors.
void LossScaler::load_state_dict(const StateDict& state) {
  StateDict own = state_dict();
  const auto is_alike = [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.shape() == b.second.shape();
  };
  if (!std::ranges::equal(own, state, is_alike)) {
    internal::reject("LossScaler: its state is the scalars scale, good_steps and skipped_steps");
  }
  for (auto& [name, tensor] : own) tensor.copy_from(state.at(name));
}

void LossScaler::adjust_scale() {
  skipped_steps_ += overflow_;
  good_steps_ += 1;
  const Tensor grows = greater_equal(good_steps_, options_.growth_interval);
  const Tensor if_good = where(grows, minimum(scale_ * 2, max_scale), scale_);
  scale_.copy_from(where(overflow_, maximum(scale_ / 2, options_.min_scale), if_good));
  good_steps_ *= equal(overflow_ + grows, 0);
}

}  // namespace lockstep::nn
