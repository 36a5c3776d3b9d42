#include "lockstep/autograd/autocast.h"
#include "lockstep/autograd/function.h"
#include "lockstep/autograd/image_ops.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/gradient_ops.h"
#include "lockstep/internal/layer_log.h"
#include "lockstep/tensor/ops.h"

namespace lockstep {

using autograd::Context;
using autograd::Gradients;
using internal::require;

namespace {

struct BatchStatistics {
  ChannelMoments moments;
  Tensor count;  ///< How many values of each channel the moments cover.
};

/// The moments of the whole batch from those of its parts. Every holder computes the same bits.
BatchStatistics merged_statistics(const Tensor& input, int64_t local_count, BatchPeers& peers) {
  Tensor local = Tensor::zeros({3, input.size(1)}, {.device = input.device()});
  if (local_count > 0) {
    const ChannelMoments moments = channel_moments(input);
    local.select(0, 0).fill(local_count);
    local.select(0, 1).copy_from(moments.mean);
    local.select(0, 2).copy_from(moments.variance);
  }
  const Tensor all = peers.gather(local);
  const Tensor count = sum(all.select(1, 0).select(1, 0));
  const Tensor shares = all.select(1, 0) / count;
  const Tensor mean = sum(shares * all.select(1, 1), {0});
  const Tensor shifts = all.select(1, 1) - mean;
  return {{mean, sum(shares * (all.select(1, 2) + shifts * shifts), {0})}, count};
}

BatchStatistics batch_statistics(const Tensor& input, BatchPeers* peers) {
  require((input.ndim() == 4 || input.ndim() == 2) && input.size(1) > 0,
          "batch_norm: expected an input of shape [N, C, H, W] or [N, C], but got {}",
          input.shape());
  const int64_t count = input.numel() / input.size(1);
  if (peers) return merged_statistics(input, count, *peers);
  require(count > 1,
          "batch_norm: training needs more than one value per channel, but the input is {}",
          input.shape());
  return {channel_moments(input), Tensor::full({}, count, {.device = input.device()})};
}

/// Positions among the saved tensors.
struct Saved {
  enum : size_t { input, relu_output, mean, variance, weight, bias, count };
};

Gradients batch_norm_backward(const Context& context, double epsilon, bool had_residual,
                              BatchPeers* peers) {
  const internal::BatchNormBackward pass{
      .grad = context.grad(),
      .input = context.saved(Saved::input),
      .relu_output = context.saved(Saved::relu_output),
      .normalization = {{context.saved(Saved::mean), context.saved(Saved::variance)},
                        context.saved(Saved::weight),
                        context.saved(Saved::bias),
                        epsilon},
      .had_residual = had_residual};
  // The weight and the bias get this holder's own sums: averaging them is the reducer's job.
  const Tensor sums = internal::batch_norm_grad_sums(pass);
  const Tensor& values = context.saved(Saved::count);
  const auto all_sums = [&] { return peers ? sum(peers->gather(sums), {0}) : sums; };
  const Tensor means = values.defined() ? all_sums() / values : Tensor::zeros_like(sums);
  const auto grads = internal::batch_norm_input_grads(pass, means, context.needs(3));
  return {grads.input, sums.select(0, 1), sums.select(0, 0), grads.residual};
}

}  // namespace

Variable batch_norm(const Variable& input, const Variable& weight, const Variable& bias,
                    const ChannelMoments& running, const BatchNormOptions& options) {
  const Tensor x = input.value();
  const Variable residual = autocast_dtype() && options.residual.defined()
                                ? options.residual.to(x.dtype())
                                : options.residual;
  require(options.training || (running.mean.defined() && running.variance.defined()),
          "batch_norm: outside training, the running moments are needed");
  const auto [moments, count] =
      options.training ? batch_statistics(x, options.peers.get()) : BatchStatistics{running, {}};
  const Tensor result = internal::fused_batch_norm(
      x, {moments, weight.value(), bias.value(), options.epsilon}, residual.value(), options.relu);
  if (options.training) {
    internal::update_running_moment(running.mean, moments.mean, {}, options.momentum);
    internal::update_running_moment(running.variance, moments.variance, count, options.momentum);
  }
  internal::log_layer(
      {internal::LayerCall::Type::batch_norm, x.shape(), input.requires_grad(), x.size(1)});
  return autograd::record("batch_norm", result, {input, weight, bias, residual},
                          {x, options.relu ? result : Tensor(), moments.mean, moments.variance,
                           weight.value(), bias.value(), count},
                          [epsilon = options.epsilon, had_residual = residual.defined(),
                           peers = options.peers](const Context& context) {
                            return batch_norm_backward(context, epsilon, had_residual, peers.get());
                          });
}

}  // namespace lockstep
