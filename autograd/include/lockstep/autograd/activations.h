#pragma once

#include "lockstep/autograd/variable.h"
#include "lockstep/tensor/activations.h"

/// Differentiable forms of tensor/activations.h.
namespace lockstep {

Variable erf(const Variable& x);
Variable gelu(const Variable& x, GeluApproximation approximate = GeluApproximation::none);
Variable silu(const Variable& x);

}  // namespace lockstep
