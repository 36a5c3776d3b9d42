#pragma once

#include <functional>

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
struct BatchNormForward {
  Tensor input;
  Normalization normalization;
  Tensor residual{};
  bool relu = false;
  bool has_backward = false;
};

/// What training changes beside the result. Any of the tensors may be undefined.
struct RunningUpdate {
  ChannelMoments moments{};  ///< They move towards the batch's mean and unbiased variance.
  double momentum = 0;
  Tensor batches{};  ///< An int64 scalar that grows by one.
  /// A float32 scalar: the values behind each of the batch's moments. By default, the input's.
  Tensor count{};
};

struct Normalized {
  Tensor values;
  /// Where the ReLU lets the gradient through, in a form that only the same device can read.
  /// Undefined without a ReLU or a backward pass.
  Tensor relu_mask{};
};

Normalized fused_batch_norm(const BatchNormForward& pass, const RunningUpdate& running = {});

struct BatchNormBackward {
  Tensor grad;
  Tensor addend;  ///< If defined, the result's gradient is `grad` plus this.
  Tensor input;
  Tensor relu_mask;
  Normalization normalization;
  bool had_residual = false;
  /// Turns the gradients of the bias and the weight, which are sums over the input, into contiguous
  /// [2, C] means over the values behind the moments. Not needed if those are the input's.
  std::function<Tensor(const Tensor& bias, const Tensor& weight)> means_of{};
};

struct BatchNormGrads {
  Tensor input;
  Tensor weight;
  Tensor bias;
  Tensor residual;
};

BatchNormGrads batch_norm_backward(const BatchNormBackward& pass, bool wants_residual);

}  // namespace lockstep::internal
