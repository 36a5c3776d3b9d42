#include "cpu/cpu_backend.h"
#include "cpu/parallel.h"
#include "cpu/simd/kernels.h"

namespace lockstep::cpu {
namespace {

const ActivationKernels& kernels_of(internal::Activation function) {
  const PointwiseKernels& all = *kernels().pointwise;
  switch (function) {
    case internal::Activation::erf: return all.erf;
    case internal::Activation::gelu: return all.gelu;
    case internal::Activation::gelu_tanh: return all.gelu_tanh;
    case internal::Activation::silu: break;
  }
  return all.silu;
}

}  // namespace

void CpuBackend::activation(Tensor& out, internal::Activation function, const Tensor& x) {
  const auto kernel = kernels_of(function).forward;
  const Tensor input = widened(x);
  compute_as(DType::float32, out, [&](Tensor& result) {
    auto* to = result.mutable_data<float>();
    parallel_for(Pieces(x.numel(), elements_per_task), [&](Range range) {
      kernel(to + range.begin, input.data<float>() + range.begin, range.size());
    });
  });
}

void CpuBackend::activation_backward(Tensor& out, internal::Activation function, const Tensor& grad,
                                     const Tensor& x) {
  const auto kernel = kernels_of(function).backward;
  const Tensor grads = widened(grad);
  const Tensor input = widened(x);
  compute_as(DType::float32, out, [&](Tensor& result) {
    auto* to = result.mutable_data<float>();
    parallel_for(Pieces(x.numel(), elements_per_task), [&](Range range) {
      kernel(to + range.begin, grads.data<float>() + range.begin, input.data<float>() + range.begin,
             range.size());
    });
  });
}

}  // namespace lockstep::cpu
