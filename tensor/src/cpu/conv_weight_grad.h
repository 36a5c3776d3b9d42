#pragma once

#include "lockstep/tensor/image_ops.h"

namespace lockstep::cpu {

/// The weight's gradient of any convolution without groups.
void direct_weight_grad(Tensor& out, const Tensor& grad, const Tensor& input,
                        const Conv2dOptions& options);

}  // namespace lockstep::cpu
