#pragma once

#include "lockstep/tensor/image_ops.h"

namespace lockstep::cpu {

/// The input's gradient of any convolution without groups.
void direct_input_grad(Tensor& out, const Tensor& grad, const Tensor& weight,
                       const Conv2dOptions& options);

}  // namespace lockstep::cpu
