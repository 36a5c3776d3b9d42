#include "cpu/conv.h"

#include "cpu/cpu_backend.h"

namespace lockstep::cpu {
namespace {

/// The shapes choose, never a timing: each algorithm rounds in its own way.
const ConvAlgorithm& algorithm_for(const Shape& weight, const Shape& output,
                                   const Conv2dOptions& options) {
  for (const ConvAlgorithm* algorithm : {&winograd_conv(), &paired_conv(), &direct_conv()}) {
    if (algorithm->suits(weight, output, options)) return *algorithm;
  }
  return grouped_conv();
}

}  // namespace

void CpuBackend::conv2d(Tensor& out, const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const Conv2dOptions& options) {
  compute_as(DType::float32, out, [&](Tensor& result) {
    algorithm_for(weight.shape(), out.shape(), options)
        .forward(result, widened(input), widened(weight), widened(bias), options);
  });
}

void CpuBackend::conv2d_backward_input(Tensor& out, const Tensor& grad, const Tensor& weight,
                                       const Conv2dOptions& options) {
  compute_as(DType::float32, out, [&](Tensor& result) {
    algorithm_for(weight.shape(), grad.shape(), options)
        .backward_input(result, widened(grad), widened(weight), options);
  });
}

void CpuBackend::conv2d_backward_weight(Tensor& out, const Tensor& grad, const Tensor& input,
                                        const Conv2dOptions& options) {
  compute_as(DType::float32, out, [&](Tensor& result) {
    algorithm_for(out.shape(), grad.shape(), options)
        .backward_weight(result, widened(grad), widened(input), options);
  });
}

}  // namespace lockstep::cpu
