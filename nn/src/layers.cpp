#include "lockstep/nn/layers.h"

#include <cmath>
#include <string_view>

#include "lockstep/internal/check.h"

namespace lockstep::nn {

using internal::require;

namespace {

/// Uniform within 1 / sqrt(fan_in) of zero.
Tensor default_init(const Shape& shape, int64_t fan_in, Rng& rng,
                    Layout layout = Layout::row_major) {
  Tensor values = rand(shape, rng, {.layout = layout});
  values -= 0.5;
  return values *= 2 / std::sqrt(fan_in);
}

template <typename Options>
void check_convolution_sizes(std::string_view layer, const Options& options) {
  const auto [height, width] = options.kernel;
  require(options.in > 0 && options.out > 0 && height > 0 && width > 0,
          "{}: in, out and the kernel must be positive, but are {}, {} and {} x {}", layer,
          options.in, options.out, height, width);
  require(
      options.groups > 0 && options.in % options.groups == 0 && options.out % options.groups == 0,
      "{}: {} groups do not divide both {} and {} channels", layer, options.groups, options.in,
      options.out);
}

}  // namespace

Linear::Linear(const LinearOptions& options, Rng& rng) {
  require(options.in > 0 && options.out > 0,
          "Linear: in and out must be positive, but are {} and {}", options.in, options.out);
  weight_ = add_parameter("weight", default_init({options.out, options.in}, options.in, rng));
  if (options.bias) bias_ = add_parameter("bias", default_init({options.out}, options.in, rng));
}

Variable Linear::forward(const Variable& input) {
  return linear(input, weight_, bias_);
}

Conv2d::Conv2d(const Conv2dLayerOptions& options, Rng& rng)
    : options_{options.stride, options.padding, options.dilation, options.groups} {
  const auto [height, width] = options.kernel;
  check_convolution_sizes("Conv2d", options);
  const Shape shape{options.out, options.in / options.groups, height, width};
  const int64_t fan_in = shape.numel() / options.out;
  weight_ = add_parameter("weight", default_init(shape, fan_in, rng, Layout::channels_last));
  if (options.bias) bias_ = add_parameter("bias", default_init({options.out}, fan_in, rng));
}

Variable Conv2d::forward(const Variable& input) {
  return conv2d(input, weight_, bias_, options_);
}

ConvTranspose2d::ConvTranspose2d(const ConvTranspose2dLayerOptions& options, Rng& rng)
    : options_{options.stride, options.padding, options.output_padding, options.dilation,
               options.groups} {
  const auto [height, width] = options.kernel;
  check_convolution_sizes("ConvTranspose2d", options);
  const Shape shape{options.in, options.out / options.groups, height, width};
  // PyTorch counts the weight's second dimension, although here that is the output's.
  const int64_t fan_in = shape.numel() / options.in;
  weight_ = add_parameter("weight", default_init(shape, fan_in, rng, Layout::channels_last));
  if (options.bias) bias_ = add_parameter("bias", default_init({options.out}, fan_in, rng));
}

Variable ConvTranspose2d::forward(const Variable& input) {
  return conv_transpose2d(input, weight_, bias_, options_);
}

BatchNorm2d::BatchNorm2d(const BatchNorm2dOptions& options) : options_(options) {
  require(options.channels > 0, "BatchNorm2d: channels must be positive, but is {}",
          options.channels);
  const Shape shape{options.channels};
  weight_ = add_parameter("weight", Tensor::ones(shape));
  bias_ = add_parameter("bias", Tensor::zeros(shape));
  running_mean_ = add_buffer("running_mean", Tensor::zeros(shape));
  running_variance_ = add_buffer("running_var", Tensor::ones(shape));
  batches_tracked_ = add_buffer("num_batches_tracked", Tensor::zeros({}, {.dtype = DType::int64}));
}

Variable BatchNorm2d::forward(const Variable& input) {
  return forward_with_residual(input, {});
}

Variable BatchNorm2d::forward_with_residual(const Variable& input, const Variable& residual) {
  return autograd::internal::counted_batch_norm(input, weight_, bias_,
                                                {running_mean_.value(), running_variance_.value()},
                                                batches_tracked_.value(),
                                                {.training = is_training(),
                                                 .momentum = options_.momentum,
                                                 .epsilon = options_.epsilon,
                                                 .residual = residual,
                                                 .relu = options_.relu,
                                                 .peers = peers_});
}

Dropout::Dropout(double probability, Rng& rng) : probability_(probability), rng_(rng.next()) {
  require(0 <= probability && probability <= 1,
          "Dropout: the probability must be from 0 to 1, but is {}", probability);
}

Variable Dropout::forward(const Variable& input) {
  if (!is_training() || probability_ == 0) return input;
  const Tensor draws = rand(input.shape(), rng_, {.device = input.value().device()});
  const double scale = probability_ < 1 ? 1 / (1 - probability_) : 0;
  return input * greater_equal(draws, probability_) * scale;
}

Variable Sequential::forward(const Variable& input) {
  Variable x = input;
  for (Module* layer : layers_) x = layer->forward(x);
  return x;
}

}  // namespace lockstep::nn
