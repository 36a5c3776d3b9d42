#pragma once

#include "lockstep/tensor/image_ops.h"

/// The tensor operations that only autograd needs: backward passes, which trust the shapes that
/// the forward pass checked, and fused forms of forward ones.
namespace lockstep::internal {

/// matmul(a, b) + bias, rounded once. `bias` has an element for each column, or is undefined.
Tensor matmul_with_bias(const Tensor& a, const Tensor& b, const Tensor& bias);

/// `grad` where `output` is positive, else zero.
Tensor relu_backward(const Tensor& grad, const Tensor& output);

Tensor conv2d_backward_input(const Tensor& grad, const Tensor& weight, const Shape& input_shape,
                             const Conv2dOptions& options);
Tensor conv2d_backward_weight(const Tensor& grad, const Tensor& input, const Shape& weight_shape,
                              const Conv2dOptions& options);

Tensor conv_transpose2d_backward_input(const Tensor& grad, const Tensor& weight,
                                       const Shape& input_shape,
                                       const ConvTranspose2dOptions& options);
Tensor conv_transpose2d_backward_weight(const Tensor& grad, const Tensor& input,
                                        const Shape& weight_shape,
                                        const ConvTranspose2dOptions& options);

Tensor upsample_nearest_backward(const Tensor& grad, const Shape& input_shape, Size2d scale_factor);

struct MaxPooled {
  Tensor values;
  Tensor positions;  ///< int32: row x width + column of each maximum in its input map.
};

MaxPooled max_pool2d_with_positions(const Tensor& input, const Pool2dOptions& options);
Tensor max_pool2d_backward(const Tensor& grad, const Tensor& positions, const Shape& input_shape,
                           const Pool2dOptions& options);
Tensor avg_pool2d_backward(const Tensor& grad, const Shape& input_shape,
                           const Pool2dOptions& options);
Tensor adaptive_avg_pool2d_backward(const Tensor& grad, const Shape& input_shape);

/// What batch norm does to each channel. All tensors are contiguous float32 vectors.
struct Normalization {
  ChannelMoments moments;
  Tensor weight;
  Tensor bias;
  double epsilon;
};

/// Batch norm, plus `residual` if it is defined, then ReLU if asked.
Tensor fused_batch_norm(const Tensor& input, const Normalization& normalization,
                        const Tensor& residual, bool relu);

/// Moves a running moment towards the batch's by `momentum`. If the scalar `count` is defined,
/// `current` is a biased variance of that many values, and is made unbiased first.
void update_running_moment(Tensor running, const Tensor& current, const Tensor& count,
                           double momentum);

/// What the two stages of batch norm's backward pass read.
struct BatchNormBackward {
  Tensor grad;
  Tensor input;
  Tensor relu_output;  ///< If defined, `grad` counts only where this is positive.
  Normalization normalization;
  bool had_residual = true;  ///< If not, a backend may compute `relu_output` again.
};

/// [2, C]: the sums of grad and of grad x normalised input, which are the gradients of the bias
/// and the weight.
Tensor batch_norm_grad_sums(const BatchNormBackward& pass);

struct BatchNormInputGrads {
  Tensor input;
  Tensor residual;
};

/// `grad_means` are the sums above divided by the number of values behind the moments, or zeros
/// if the moments did not come from the input.
BatchNormInputGrads batch_norm_input_grads(const BatchNormBackward& pass, const Tensor& grad_means,
                                           bool has_residual);

}  // namespace lockstep::internal
