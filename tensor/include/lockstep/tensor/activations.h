#pragma once

#include "lockstep/tensor/tensor.h"

/// Smooth activation functions. The result keeps the input's order in memory, and its type, except
/// that integers give float32.
namespace lockstep {

enum class GeluApproximation { none, tanh };

/// The error function.
Tensor erf(const Tensor& x);
/// x times the standard normal distribution function of x.
Tensor gelu(const Tensor& x, GeluApproximation approximate = GeluApproximation::none);
/// x times sigmoid(x).
Tensor silu(const Tensor& x);

}  // namespace lockstep
