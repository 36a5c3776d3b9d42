#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "lockstep/internal/activation_ops.h"
#include "lockstep/internal/attention_ops.h"
#include "lockstep/internal/gradient_ops.h"
#include "lockstep/internal/indexing_ops.h"
#include "lockstep/internal/layer_norm_ops.h"
#include "lockstep/internal/low_rank.h"
#include "lockstep/internal/training_ops.h"
#include "lockstep/tensor/image_ops.h"
#include "lockstep/tensor/tensor.h"

#include "allocator.h"

namespace lockstep::internal {

enum class UnaryOp { negate, abs, sign, relu, exp, log, sqrt, tanh, sigmoid };

enum class BinaryOp {
  add,
  subtract,
  multiply,
  divide,
  power,
  maximum,
  minimum,
  relu_backward,
  equal,
  not_equal,
  less,
  less_equal
};

enum class ReduceOp { sum, sum_of_squares, max, min, argmax };

enum class Distribution { uniform, normal };

struct RandomKey {
  uint64_t value = 0;
  Tensor on_gpu{};  ///< In a CUDA graph, an int64 scalar that holds the key in its place.
};

/// Adaptive pooling spreads its windows over the input, and reads none of the other members.
struct PoolWindows {
  bool adaptive = false;
  Size2d kernel = 1;
  Size2d stride = 1;
  Size2d padding = 0;
};

/// Everything that a kind of device implements.
///
/// The callers have checked the arguments and allocated the results, which come first and have at
/// least one element. Images and convolution weights are channels-last. Operations take effect in
/// the order of their calls, and add in an order that the shapes alone decide.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual CachingAllocator& allocator() = 0;
  virtual void synchronize() = 0;

  // Element by element. Operands may have any strides and types, and are broadcast to `out`.
  // A GPU's copy() also serves when one side is on another device.
  virtual void copy(Tensor& out, const Tensor& source) = 0;
  virtual void fill(Tensor& out, Scalar value) = 0;
  virtual void unary(Tensor& out, UnaryOp op, const Tensor& x) = 0;
  virtual void binary(Tensor& out, BinaryOp op, const Tensor& a, const Tensor& b) = 0;
  virtual void where(Tensor& out, const Tensor& condition, const Tensor& a, const Tensor& b) = 0;
  /// Element i of the contiguous float32 `out` depends on `key` and i alone.
  virtual void random(Tensor& out, Distribution distribution, const RandomKey& key) = 0;

  // The operands have the type and the strides of the dense, floating-point `out`.
  virtual void activation(Tensor& out, Activation function, const Tensor& x) = 0;
  virtual void activation_backward(Tensor& out, Activation function, const Tensor& grad,
                                   const Tensor& x) = 0;

  /// Reduces a contiguous [outer, count, inner] to [outer, inner].
  virtual void reduce(Tensor& out, ReduceOp op, const Tensor& x) = 0;
  /// [batch, m, k] x [batch, k, n], with any strides, to a contiguous [batch, m, n]. If `bias`
  /// is defined, it is a contiguous [n] that is added to each row.
  virtual void matmul(Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias) = 0;

  virtual void conv2d(Tensor& out, const Tensor& input, const Tensor& weight, const Tensor& bias,
                      const Conv2dOptions& options) = 0;
  virtual void conv2d_backward_input(Tensor& out, const Tensor& grad, const Tensor& weight,
                                     const Conv2dOptions& options) = 0;
  virtual void conv2d_backward_weight(Tensor& out, const Tensor& grad, const Tensor& input,
                                      const Conv2dOptions& options) = 0;

  virtual void max_pool2d(MaxPooled& out, const Tensor& input, const PoolWindows& windows) = 0;
  virtual void max_pool2d_backward(Tensor& out, const Tensor& grad, const Tensor& positions,
                                   const PoolWindows& windows) = 0;
  virtual void avg_pool2d(Tensor& out, const Tensor& input, const PoolWindows& windows) = 0;
  virtual void avg_pool2d_backward(Tensor& out, const Tensor& grad, const PoolWindows& windows) = 0;

  // Batch norm. Channels are innermost.
  virtual void channel_moments(ChannelMoments& out, const Tensor& input) = 0;
  /// It makes `out.relu_mask` itself. The input may have no rows, and `running` is still updated.
  virtual void batch_norm(Normalized& out, RunningUpdate& running,
                          const BatchNormForward& pass) = 0;
  /// `out.residual` may be undefined.
  virtual void batch_norm_backward(BatchNormGrads& out, const BatchNormBackward& pass) = 0;

  virtual void layer_norm(LayerNormalized& out, const LayerNormForward& pass) = 0;
  virtual void layer_norm_backward(LayerNormGrads& out, const LayerNormBackward& pass) = 0;

  virtual void attention(Attended& out, const AttentionForward& pass) = 0;
  virtual void attention_backward(AttentionGrads& out, const AttentionBackward& pass) = 0;

  virtual void gather(Tensor& out, const Gather& from) = 0;
  virtual void scatter_add(Tensor& out, const ScatterAdd& terms) = 0;

  virtual void cross_entropy(CrossEntropyRows& out, const Tensor& logits, const Tensor& labels,
                             double smoothing) = 0;
  virtual void sgd_update(std::span<ParameterUpdate> updates, const SgdRule& rule,
                          const StepControl& control) = 0;
  virtual void adam_update(std::span<ParameterUpdate> updates, const AdamRule& rule,
                           const StepControl& control) = 0;
  /// `overflow` comes as zero.
  virtual void unscale(Tensor& overflow, std::span<Tensor> grads, const Tensor& scale) = 0;
  virtual void copy_each(std::span<Tensor> targets, std::span<const Tensor> sources,
                         const Tensor& condition) = 0;
  virtual void convert_each(std::span<Conversion> conversions) = 0;
  virtual void clip_norm(Tensor& norm, std::span<Tensor> tensors, double most) = 0;

  virtual void project_rows(Tensor& p, Tensor& matrix, const ErrorFeedback& terms,
                            const Tensor& q) = 0;
  virtual void project_columns(Tensor& q, const Tensor& matrix, const Tensor& p) = 0;
  virtual void orthonormalize(Tensor& out, const Orthonormalization& input) = 0;
  virtual void low_rank_product(Tensor& out, const LowRankProduct& product) = 0;
};

Backend& cpu_backend();
/// Throws an InputError that says why, if the GPU cannot be used.
Backend& cuda_backend(int index);

inline Backend& backend_for(Device device) {
  return device.kind == Device::Kind::cpu ? cpu_backend() : cuda_backend(device.index);
}

inline Backend& backend_for(const Tensor& tensor) {
  return backend_for(tensor.device());
}

// The checks that many operations share. An undefined `b` passes.
void require_same_device(std::string_view op, const Tensor& a, const Tensor& b);
void require_same_type_and_device(std::string_view op, const Tensor& a, const Tensor& b);
void require_floating(std::string_view op, const Tensor& x);
/// A floating-point N,C,H,W tensor.
void require_images(std::string_view op, const Tensor& x);

/// `source`, copied if it overlaps `target` in such a way that writing would change what is read.
/// Throws if `target` is broadcast, or `source` does not broadcast to it.
Tensor prepare_write(std::string_view op, const Tensor& target, const Tensor& source);

/// New channels-last images with the type and device of `like`.
inline Tensor empty_images(const Shape& shape, const Tensor& like) {
  return Tensor::empty(shape, {like.dtype(), like.device(), Layout::channels_last});
}

inline Tensor channels_last(const Tensor& images) {
  return images.contiguous(Layout::channels_last);
}

}  // namespace lockstep::internal
