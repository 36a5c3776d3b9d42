#include <string_view>

#include "lockstep/internal/check.h"

#include "backend.h"

namespace lockstep {

using internal::backend_for;
using internal::BatchNormBackward;
using internal::Normalization;
using internal::require;

namespace {

void check_input(std::string_view op, const Tensor& input) {
  internal::require_floating(op, input);
  require(input.ndim() == 4 || input.ndim() == 2,
          "{}: expected an input of shape [N, C, H, W] or [N, C], but got {}", op, input.shape());
}

Tensor channels_innermost(const Tensor& x) {
  return x.ndim() == 4 ? internal::channels_last(x) : x.contiguous();
}

Tensor empty_channels_innermost(const Tensor& like) {
  if (like.ndim() == 4) return internal::empty_images(like.shape(), like);
  return Tensor::empty(like.shape(), {like.dtype(), like.device()});
}

Normalization checked(const Normalization& normalization, const Tensor& input) {
  const auto per_channel = [&](std::string_view name, const Tensor& values) {
    require(values.defined() && values.shape() == Shape{input.size(1)},
            "batch_norm: input has {} channels but the {} has shape {} (input {})", input.size(1),
            name, values.shape(), input.shape());
    internal::require_same_device("batch_norm", input, values);
    return values.to(DType::float32).contiguous();
  };
  return {.moments = {per_channel("mean", normalization.moments.mean),
                      per_channel("variance", normalization.moments.variance)},
          .weight = per_channel("weight", normalization.weight),
          .bias = per_channel("bias", normalization.bias),
          .epsilon = normalization.epsilon};
}

BatchNormBackward prepared(const BatchNormBackward& pass) {
  return {channels_innermost(pass.grad), channels_innermost(pass.input), pass.relu_output,
          checked(pass.normalization, pass.input), pass.had_residual};
}

}  // namespace

ChannelMoments channel_moments(const Tensor& input) {
  check_input("channel_moments", input);
  require(input.numel() > 0, "channel_moments: the input {} is empty", input.shape());
  const Tensor both = Tensor::empty({2, input.size(1)}, {.device = input.device()});
  ChannelMoments out{both.select(0, 0), both.select(0, 1)};
  backend_for(input).channel_moments(out, channels_innermost(input));
  return out;
}

Tensor batch_norm(const Tensor& input, const ChannelMoments& moments, const Tensor& weight,
                  const Tensor& bias, double epsilon) {
  return internal::fused_batch_norm(input, {moments, weight, bias, epsilon}, {}, false);
}

Tensor internal::fused_batch_norm(const Tensor& input, const Normalization& normalization,
                                  const Tensor& residual, bool relu) {
  check_input("batch_norm", input);
  require_same_type_and_device("batch_norm", input, residual);
  require(!residual.defined() || residual.shape() == input.shape(),
          "batch_norm: the residual {} does not have the input's shape {}", residual.shape(),
          input.shape());
  const Normalization per_channel = checked(normalization, input);
  Tensor out = empty_channels_innermost(input);
  if (out.numel() == 0) return out;
  backend_for(out).batch_norm(out, channels_innermost(input), per_channel,
                              channels_innermost(residual), relu);
  return out;
}

void internal::update_running_moment(Tensor running, const Tensor& current, const Tensor& count,
                                     double momentum) {
  if (!running.defined()) return;
  require(running.shape() == current.shape(),
          "batch_norm: input has {} channels but the running moments have shape {}",
          current.size(0), running.shape());
  require_floating("batch_norm", running);
  require_same_device("batch_norm", current, running);
  Tensor plain = prepare_write("batch_norm", running, running).to(DType::float32).contiguous();
  backend_for(plain).update_running_moment(plain, current.contiguous(), count, momentum);
  if (!plain.shares_storage_with(running)) running.copy_from(plain);
}

Tensor internal::batch_norm_grad_sums(const BatchNormBackward& pass) {
  Tensor out = Tensor::empty({2, pass.input.size(1)}, {.device = pass.input.device()});
  if (pass.input.numel() == 0) return out.fill(0);
  backend_for(out).batch_norm_grad_sums(out, prepared(pass));
  return out;
}

internal::BatchNormInputGrads internal::batch_norm_input_grads(const BatchNormBackward& pass,
                                                               const Tensor& grad_means,
                                                               bool has_residual) {
  // Without a ReLU the residual's gradient is the incoming one, and needs no writing.
  const bool writes_residual = has_residual && pass.relu_output.defined();
  BatchNormInputGrads out{empty_channels_innermost(pass.input),
                          writes_residual ? empty_channels_innermost(pass.input) : Tensor()};
  if (pass.input.numel() > 0) {
    backend_for(pass.input).batch_norm_input_grads(out, prepared(pass), grad_means.contiguous());
  }
  if (has_residual && !writes_residual) out.residual = pass.grad;
  return out;
}

}  // namespace lockstep
