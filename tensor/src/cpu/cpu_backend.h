#pragma once

#include "lockstep/internal/layout.h"

#include "backend.h"

namespace lockstep::cpu {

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

/// Runs each operation at once, on the calling thread and its helpers. Each file in this folder
/// implements one group of the methods.
class CpuBackend final : public internal::Backend {
 public:
  CpuBackend();

  internal::CachingAllocator& allocator() override { return allocator_; }
  void synchronize() override {}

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
  internal::CachingAllocator allocator_;
};

// The CPU stores 16-bit floats but does not compute in them. These two convert on the way in and
// on the way out, and cost nothing for float32.

inline Tensor widened(const Tensor& x) {
  return x.to(DType::float32);
}

/// Has `compute` fill a tensor of `dtype` in the layout of `out`, and leaves the result in `out`.
template <typename Compute>
void compute_as(DType dtype, Tensor& out, const Compute& compute) {
  Tensor result = out.dtype() == dtype ? out : internal::empty_like(out, dtype);
  compute(result);
  if (out.dtype() != dtype) out.copy_from(result);
}

inline const float* data_or_null(const Tensor& x) {
  return x.defined() ? x.data<float>() : nullptr;
}

}  // namespace lockstep::cpu
