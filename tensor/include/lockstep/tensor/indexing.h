#pragma once

#include <cstdint>
#include <vector>

#include "lockstep/tensor/tensor.h"

/// PyTorch's functions of these names, for tensors of any type. Each returns a new tensor that lies
/// in memory in the order of `x`.
///
/// An `index` holds integers of any type, on the device of `x`. One that is negative or too large
/// throws: at once on the CPU, and on a GPU when the host next waits for it.
namespace lockstep {

/// result[i][j] = x[index[i][j]][j] if `dim` is 0, and so on. The result has the shape of `index`,
/// which in the other dimensions is no larger than `x`.
Tensor gather(const Tensor& x, int dim, const Tensor& index);

/// The slices of `x` along `dim` that the vector `index` names.
Tensor index_select(const Tensor& x, int dim, const Tensor& index);

/// `x`, with source[i][j] added at [index[i][j]][j] if `dim` is 0, and so on. `index` is no larger
/// than `source`, and in the other dimensions no larger than `x`. Terms that meet are added in
/// their order in `source`, on any device.
Tensor scatter_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source);

/// `x`, reversed along each of `dims`.
Tensor flip(const Tensor& x, const Dims& dims);

enum class PadMode {
  constant,   ///< 0 0 | 1 2 3 | 0 0
  reflect,    ///< 3 2 | 1 2 3 | 2 1
  replicate,  ///< 1 1 | 1 2 3 | 3 3
};

struct PadOptions {
  PadMode mode = PadMode::constant;
  Scalar value = 0;  ///< The constant.
};

/// `widths` says how much to add before and after the last dimension, then the one before it, and
/// so on: {left, right, top, bottom} for images. A negative width crops.
Tensor pad(const Tensor& x, const std::vector<int64_t>& widths, const PadOptions& options = {});

}  // namespace lockstep
