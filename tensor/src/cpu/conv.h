#pragma once

#include "lockstep/tensor/image_ops.h"

/// The CPU's ways to convolve. All tensors are float32 and channels-last.
namespace lockstep::cpu {

class ConvAlgorithm {
 public:
  virtual ~ConvAlgorithm() = default;

  virtual bool suits(const Shape& weight, const Shape& output,
                     const Conv2dOptions& options) const = 0;

  virtual void forward(Tensor& out, const Tensor& input, const Tensor& weight, const Tensor& bias,
                       const Conv2dOptions& options) const = 0;
  virtual void backward_input(Tensor& out, const Tensor& grad, const Tensor& weight,
                              const Conv2dOptions& options) const = 0;
  virtual void backward_weight(Tensor& out, const Tensor& grad, const Tensor& input,
                               const Conv2dOptions& options) const = 0;
};

/// For 3x3 kernels, with a quarter of the multiplications at stride 1, and 9/16 at stride 2.
const ConvAlgorithm& winograd_conv();

/// For so few filters that they would leave half of each vector empty.
const ConvAlgorithm& paired_conv();

/// For convolutions without groups.
const ConvAlgorithm& direct_conv();

/// For convolutions with groups, depthwise ones included.
const ConvAlgorithm& grouped_conv();

}  // namespace lockstep::cpu
