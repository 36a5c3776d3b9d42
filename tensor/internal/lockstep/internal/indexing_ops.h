#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "lockstep/tensor/tensor.h"

namespace lockstep {
enum class PadMode;
}

/// What lies behind tensor/indexing.h and its gradients.
namespace lockstep::internal {

/// For the backend: out[o][i][c] = source[o][index[o][i][c]][c]. `out` is contiguous.
struct Gather {
  std::string_view op;  ///< For errors.
  Tensor source;        ///< Contiguous, of the type of `out`.
  Tensor index;         ///< int64, with any strides. Undefined stands for the reverse order.
};

/// For the backend: out[o][index[o][i][c]][c] += source[o][i][c], in the order of i. `out` is
/// contiguous, and float32 or int64.
struct ScatterAdd {
  Tensor source;  ///< Contiguous, of the type of `out`.
  Tensor index;   ///< int64, with any strides.
};

/// The index with which gather() does what index_select() does on a tensor of this shape.
Tensor index_for_slices(const Shape& shape, int dim, const Tensor& index);

/// scatter_add() to `x` itself, which shares no storage with the others.
void scatter_add_in_place(Tensor& x, int dim, const Tensor& index, const Tensor& source);

/// The first elements of `x` along each dimension.
Tensor leading_part(const Tensor& x, const Shape& shape);

Tensor pad_backward(const Tensor& grad, const std::vector<int64_t>& widths, PadMode mode);

}  // namespace lockstep::internal
