#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "lockstep/internal/cuda/runtime.h"
#include "lockstep/internal/graph.h"

#include "backend.h"

namespace lockstep::cuda {

using internal::AdamRule;
using internal::BatchNormBackward;
using internal::BatchNormForward;
using internal::BatchNormGrads;
using internal::BinaryOp;
using internal::Conversion;
using internal::CrossEntropyRows;
using internal::Distribution;
using internal::MaxPooled;
using internal::Normalization;
using internal::Normalized;
using internal::ParameterUpdate;
using internal::PoolWindows;
using internal::ReduceOp;
using internal::RunningUpdate;
using internal::SgdRule;
using internal::StepControl;
using internal::UnaryOp;

class Convolutions;
class MatrixProducts;

/// Where a kernel leaves word of a label that is out of range. No classes means no such label.
struct BadLabel {
  int64_t label;
  int64_t classes;
};

/// One GPU. Each operation queues work on its compute stream and returns. Each file in this folder
/// and in kernels/ implements one group of the methods.
class CudaBackend final : public internal::Backend {
 public:
  /// Throws an InputError that says why, if the GPU cannot be used.
  static CudaBackend& of(Device gpu);

  const Stream& stream() const { return stream_; }
  internal::CachingAllocator& pinned_allocator() { return pinned_allocator_; }
  void spoil_while_alive(const std::shared_ptr<const std::string>& cause);
  /// Lends the stream on which graphs are recorded, to one thread at a time.
  void with_capture_stream(const std::function<void(const Stream&)>& use);

  internal::CachingAllocator& allocator() override { return allocator_; }
  void synchronize() override;

  void copy(Tensor& out, const Tensor& source) override;
  void fill(Tensor& out, Scalar value) override;
  void unary(Tensor& out, UnaryOp op, const Tensor& x) override;
  void binary(Tensor& out, BinaryOp op, const Tensor& a, const Tensor& b) override;
  void where(Tensor& out, const Tensor& condition, const Tensor& a, const Tensor& b) override;
  void random(Tensor& out, Distribution distribution, const internal::RandomKey& key) override;

  void activation(Tensor& out, internal::Activation function, const Tensor& x) override;
  void activation_backward(Tensor& out, internal::Activation function, const Tensor& grad,
                           const Tensor& x) override;

  void reduce(Tensor& out, ReduceOp op, const Tensor& x) override;
  void matmul(Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias) override;

  void conv2d(Tensor& out, const Tensor& input, const Tensor& weight, const Tensor& bias,
              const Conv2dOptions& options) override;
  void conv2d_backward_input(Tensor& out, const Tensor& grad, const Tensor& weight,
                             const Conv2dOptions& options) override;
  void conv2d_backward_weight(Tensor& out, const Tensor& grad, const Tensor& input,
                              const Conv2dOptions& options) override;

  void max_pool2d(MaxPooled& out, const Tensor& input, const PoolWindows& windows) override;
  void max_pool2d_backward(Tensor& out, const Tensor& grad, const Tensor& positions,
                           const PoolWindows& windows) override;
  void avg_pool2d(Tensor& out, const Tensor& input, const PoolWindows& windows) override;
  void avg_pool2d_backward(Tensor& out, const Tensor& grad, const PoolWindows& windows) override;

  void channel_moments(ChannelMoments& out, const Tensor& input) override;
  void batch_norm(Normalized& out, RunningUpdate& running, const BatchNormForward& pass) override;
  void batch_norm_backward(BatchNormGrads& out, const BatchNormBackward& pass) override;

  void layer_norm(internal::LayerNormalized& out, const internal::LayerNormForward& pass) override;
  void layer_norm_backward(internal::LayerNormGrads& out,
                           const internal::LayerNormBackward& pass) override;

  void attention(internal::Attended& out, const internal::AttentionForward& pass) override;
  void attention_backward(internal::AttentionGrads& out,
                          const internal::AttentionBackward& pass) override;
  void gather(Tensor& out, const internal::Gather& from) override;
  void scatter_add(Tensor& out, const internal::ScatterAdd& terms) override;

  void cross_entropy(CrossEntropyRows& out, const Tensor& logits, const Tensor& labels,
                     double smoothing) override;
  void sgd_update(std::span<ParameterUpdate> updates, const SgdRule& rule,
                  const StepControl& control) override;
  void adam_update(std::span<ParameterUpdate> updates, const AdamRule& rule,
                   const StepControl& control) override;
  void unscale(Tensor& overflow, std::span<Tensor> grads, const Tensor& scale) override;
  void copy_each(std::span<Tensor> targets, std::span<const Tensor> sources,
                 const Tensor& condition) override;
  void convert_each(std::span<Conversion> conversions) override;
  void clip_norm(Tensor& norm, std::span<Tensor> tensors, double most) override;

  void project_rows(Tensor& p, Tensor& matrix, const internal::ErrorFeedback& terms,
                    const Tensor& q) override;
  void project_columns(Tensor& q, const Tensor& matrix, const Tensor& p) override;
  void orthonormalize(Tensor& out, const internal::Orthonormalization& input) override;
  void low_rank_product(Tensor& out, const internal::LowRankProduct& product) override;

 private:
  explicit CudaBackend(Device gpu);

  void copy_between_devices(Tensor& out, const Tensor& source);
  void require_arithmetic_in(std::string_view op, DType dtype) const;
  Convolutions& convolutions(DType dtype);

  Stream stream_;
  internal::CachingAllocator allocator_;
  internal::CachingAllocator pinned_allocator_;
  BadLabel* bad_label_;
  bool has_bfloat16_;

  std::mutex failure_mutex_;
  std::weak_ptr<const std::string> failure_;

  std::mutex capture_mutex_;
  std::optional<Stream> capture_stream_;

  /// A library's handle serves one thread at a time. Each is made on first use.
  std::mutex library_mutex_;
  std::shared_ptr<Convolutions> convolutions_;
  std::shared_ptr<MatrixProducts> matrix_products_;
};

}  // namespace lockstep::cuda
