#pragma once

#include "lockstep/tensor/tensor.h"

#include "cpu/simd/kernels.h"

namespace lockstep::cpu {

/// The weight's gradient of a 3x3 convolution.
void winograd_weight_grad(const WinogradForm& form, Tensor& out, const Tensor& grad,
                          const Tensor& input, Size2d padding);

}  // namespace lockstep::cpu
