#pragma once

#include "lockstep/tensor/image_ops.h"

namespace lockstep::cpu {

/// The weight's gradient of a 1x1 convolution without padding.
void pointwise_weight_grad(Tensor& out, const Tensor& grad, const Tensor& input, Size2d stride);

}  // namespace lockstep::cpu
