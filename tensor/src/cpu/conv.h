#pragma once

#include "lockstep/tensor/image_ops.h"

/// The CPU's ways to convolve. All tensors are float32 and channels-last.
namespace lockstep::cpu {

class ConvAlgorithm {
 public:
  virtual ~ConvAlgorithm() = default;

  virtual bool suits(const Shape& weight, const Conv2dOptions& options) const = 0;

  virtual void forward(Tensor& out, const Tensor& input, const Tensor& weight, const Tensor& bias,
                       const Conv2dOptions& options) const = 0;
  virtual void backward_input(Tensor& out, const Tensor& grad, const Tensor& weight,
                              const Conv2dOptions& options) const = 0;
  virtual void backward_weight(Tensor& out, const Tensor& grad, const Tensor& input,
                               const Conv2dOptions& options) const = 0;
};

/// For 3x3 kernels at stride 1, with a quarter of the multiplications.
const ConvAlgorithm& winograd_conv();

/// For every convolution.
const ConvAlgorithm& onednn_conv();

}  // namespace lockstep::cpu
