#include <string_view>

#include "lockstep/internal/check.h"

#include "backend.h"

namespace lockstep {

using internal::backend_for;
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

/// A running moment as a contiguous float32 vector, which is a copy if it was not one.
Tensor plain_running_moment(const Tensor& running, const Tensor& input) {
  if (!running.defined()) return running;
  require(running.shape() == Shape{input.size(1)},
          "batch_norm: input has {} channels but the running moments have shape {}", input.size(1),
          running.shape());
  internal::require_floating("batch_norm", running);
  internal::require_same_device("batch_norm", input, running);
  return internal::prepare_write("batch_norm", running, running).to(DType::float32).contiguous();
}

void copy_back(Tensor running, const Tensor& plain) {
  if (running.defined() && !plain.shares_storage_with(running)) running.copy_from(plain);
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
  return internal::fused_batch_norm({input, {moments, weight, bias, epsilon}}).values;
}

internal::Normalized internal::fused_batch_norm(const BatchNormForward& pass,
                                                const RunningUpdate& running) {
  const Tensor& input = pass.input;
  check_input("batch_norm", input);
  require_same_type_and_device("batch_norm", input, pass.residual);
  require(!pass.residual.defined() || pass.residual.shape() == input.shape(),
          "batch_norm: the residual {} does not have the input's shape {}", pass.residual.shape(),
          input.shape());
  require_same_device("batch_norm", input, running.batches);
  const Normalization per_channel = checked(pass.normalization, input);
  RunningUpdate plain = running;
  plain.moments = {plain_running_moment(running.moments.mean, input),
                   plain_running_moment(running.moments.variance, input)};

  Normalized out{empty_channels_innermost(input)};
  if (input.size(1) == 0) return out;
  backend_for(input).batch_norm(out, plain,
                                {channels_innermost(input), per_channel,
                                 channels_innermost(pass.residual), pass.relu, pass.has_backward});
  copy_back(running.moments.mean, plain.moments.mean);
  copy_back(running.moments.variance, plain.moments.variance);
  return out;
}

internal::BatchNormGrads internal::batch_norm_backward(const BatchNormBackward& pass,
                                                       bool wants_residual) {
  const Tensor& input = pass.input;
  const auto per_channel = [&] {
    return Tensor::empty({input.size(1)}, {.device = input.device()});
  };
  // Otherwise the residual's gradient is the incoming one, and needs no writing.
  const bool writes_residual =
      wants_residual && (pass.relu_mask.defined() || pass.addend.defined());
  BatchNormGrads out{empty_channels_innermost(input), per_channel(), per_channel(),
                     writes_residual ? empty_channels_innermost(input) : Tensor()};
  if (input.numel() > 0) {
    backend_for(input).batch_norm_backward(
        out,
        {channels_innermost(pass.grad), channels_innermost(pass.addend), channels_innermost(input),
         pass.relu_mask, checked(pass.normalization, input), pass.had_residual, pass.means_of});
  } else {
    out.weight.fill(0);
    out.bias.fill(0);
    if (pass.means_of) pass.means_of(out.bias, out.weight);  // Other ranks may wait for the sums.
  }
  if (wants_residual && !writes_residual) out.residual = pass.grad;
  return out;
}

}  // namespace lockstep
