#pragma once

#include "lockstep/internal/layout.h"

#include "backend.h"

namespace lockstep::cpu {

using internal::AdamRule;
using internal::BatchNormBackward;
using internal::BatchNormInputGrads;
using internal::BinaryOp;
using internal::CrossEntropyRows;
using internal::Distribution;
using internal::MaxPooled;
using internal::Normalization;
using internal::ParameterUpdate;
using internal::PoolWindows;
using internal::ReduceOp;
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
  void batch_norm(Tensor& out, const Tensor& input, const Normalization& normalization,
                  const Tensor& residual, bool relu) override;
  void update_running_moment(Tensor& running, const Tensor& current, const Tensor& count,
                             double momentum) override;
  void batch_norm_grad_sums(Tensor& out, const BatchNormBackward& pass) override;
  void batch_norm_input_grads(BatchNormInputGrads& out, const BatchNormBackward& pass,
                              const Tensor& grad_means) override;

  void cross_entropy(CrossEntropyRows& out, const Tensor& logits, const Tensor& labels,
                     double smoothing) override;
  void sgd_update(std::span<ParameterUpdate> updates, const SgdRule& rule,
                  const StepControl& control) override;
  void adam_update(std::span<ParameterUpdate> updates, const AdamRule& rule,
                   const StepControl& control) override;
  void unscale(Tensor& overflow, std::span<Tensor> grads, const Tensor& scale) override;
  void copy_each(std::span<Tensor> targets, std::span<const Tensor> sources,
                 const Tensor& condition) override;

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
