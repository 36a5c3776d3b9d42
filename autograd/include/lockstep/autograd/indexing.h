#pragma once

#include <cstdint>
#include <vector>

#include "lockstep/autograd/variable.h"
#include "lockstep/tensor/indexing.h"

/// Differentiable forms of tensor/indexing.h.
namespace lockstep {

Variable gather(const Variable& x, int dim, const Tensor& index);
Variable index_select(const Variable& x, int dim, const Tensor& index);
Variable scatter_add(const Variable& x, int dim, const Tensor& index, const Variable& source);
Variable flip(const Variable& x, const Dims& dims);
Variable pad(const Variable& x, const std::vector<int64_t>& widths, const PadOptions& options = {});

}  // namespace lockstep
