#include <algorithm>
#include <vector>

#include "lockstep/autograd/autocast.h"
#include "lockstep/autograd/function.h"
#include "lockstep/autograd/image_ops.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/gradient_ops.h"
#include "lockstep/internal/layer_log.h"
#include "lockstep/tensor/ops.h"

#include "graph.h"

namespace lockstep {

using autograd::Context;
using autograd::Gradients;
using internal::require;

namespace {

struct BatchStatistics {
  ChannelMoments moments;
  Tensor count;  ///< How many values of each channel the moments cover, if not the input's.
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
  return {channel_moments(input), {}};
}

/// Positions among the saved tensors.
struct Saved {
  enum : size_t { input, relu_mask, mean, variance, weight, bias, count };
};

struct BatchNormGradient {
  Gradients operator()(const Context& context, const Tensor& addend = {}) const {
    internal::BatchNormBackward pass{
        .grad = context.grad(),
        .addend = addend,
        .input = context.saved(Saved::input),
        .relu_mask = context.saved(Saved::relu_mask),
        .normalization = {{context.saved(Saved::mean), context.saved(Saved::variance)},
                          context.saved(Saved::weight),
                          context.saved(Saved::bias),
                          epsilon},
        .had_residual = had_residual};
    if (!training) {
      pass.means_of = [](const Tensor& bias, const Tensor& /*weight*/) {
        return Tensor::zeros({2, bias.numel()}, {.device = bias.device()});
      };
    } else if (peers) {
      pass.means_of = [&](const Tensor& bias, const Tensor& weight) {
        const Tensor sums = cat(std::vector{bias, weight}).reshape({2, -1});
        return sum(peers->gather(sums), {0}) / context.saved(Saved::count);
      };
    }
    // The weight and the bias get this holder's own sums: averaging them is the reducer's job.
    const auto grads = internal::batch_norm_backward(pass, context.needs(3));
    return {grads.input, grads.weight, grads.bias, grads.residual};
  }

  double epsilon;
  bool training;
  bool had_residual;
  std::shared_ptr<BatchPeers> peers;
};

}  // namespace

Variable batch_norm(const Variable& input, const Variable& weight, const Variable& bias,
                    const ChannelMoments& running, const BatchNormOptions& options) {
  return autograd::internal::counted_batch_norm(input, weight, bias, running, {}, options);
}

Variable autograd::internal::counted_batch_norm(const Variable& input, const Variable& weight,
                                                const Variable& bias, const ChannelMoments& running,
                                                const Tensor& batches,
                                                const BatchNormOptions& options) {
  using lockstep::internal::LayerCall;
  using lockstep::internal::RunningUpdate;
  const Tensor x = input.value();
  const Variable residual = autocast_dtype() && options.residual.defined()
                                ? options.residual.to(x.dtype())
                                : options.residual;
  require(options.training || (running.mean.defined() && running.variance.defined()),
          "batch_norm: outside training, the running moments are needed");
  const auto [moments, count] =
      options.training ? batch_statistics(x, options.peers.get()) : BatchStatistics{running, {}};
  const std::vector<Variable> inputs = {input, weight, bias, residual};
  const auto [result, relu_mask] = lockstep::internal::fused_batch_norm(
      {.input = x,
       .normalization = {moments, weight.value(), bias.value(), options.epsilon},
       .residual = residual.value(),
       .relu = options.relu,
       .has_backward = grad_enabled() && std::ranges::any_of(inputs, &Variable::requires_grad)},
      options.training ? RunningUpdate{running, options.momentum, batches, count}
                       : RunningUpdate{});
  lockstep::internal::log_layer(
      {LayerCall::Type::batch_norm, x.shape(), input.requires_grad(), x.size(1)});

  const BatchNormGradient gradient{options.epsilon, options.training, residual.defined(),
                                   options.peers};
  Variable output =
      record("batch_norm", result, inputs,
             {x, relu_mask, moments.mean, moments.variance, weight.value(), bias.value(), count},
             gradient);
  if (output.requires_grad()) VariableAccess::state(output).node->backward_of_sum = gradient;
  return output;
}

}  // namespace lockstep
