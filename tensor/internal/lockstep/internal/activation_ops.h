#pragma once

#include "lockstep/tensor/tensor.h"

namespace lockstep::internal {

enum class Activation { erf, gelu, gelu_tanh, silu };

/// `grad` times the function's derivative at `x`.
Tensor activation_backward(Activation function, const Tensor& grad, const Tensor& x);

}  // namespace lockstep::internal
