#include "lockstep/tensor/indexing.h"

#include <algorithm>

#include "lockstep/internal/check.h"
#include "lockstep/internal/indexing_ops.h"
#include "lockstep/internal/layout.h"

#include "backend.h"

namespace lockstep {
namespace {

/// Sees tensors as [outer, size, inner] around one dimension, in the memory order of the first.
class AroundDim {
 public:
  AroundDim(const Tensor& x, int dim) : order_(internal::memory_order(x)), dim_(dim) {}

  /// A view, if the strides allow.
  Tensor operator()(const Tensor& x) const {
    Shape shape{1, x.size(dim_), 1};
    int side = 0;
    for (const int64_t dim : order_) {
      if (dim == dim_) {
        side = 2;
      } else {
        shape[side] *= x.size(static_cast<int>(dim));
      }
    }
    return x.permute(order_).reshape(shape);
  }

  /// A tensor of which operator() is a contiguous view.
  Tensor empty(const Shape& shape, DType dtype, Device device) const {
    return internal::empty_in_order(shape, order_, dtype, device);
  }

 private:
  Dims order_;
  int dim_;
};

/// Returns the sizes of `index`, with that of `x` along `dim`: the part of `x` that it can reach.
Shape check_index(std::string_view op, const Tensor& x, int dim, const Tensor& index) {
  internal::require(index.defined(), "{}: the index is undefined", op);
  internal::require_same_device(op, x, index);
  internal::require(!is_floating(index.dtype()), "{}: expected an index of integers, but got {}",
                    op, index.dtype());
  Shape reach = index.shape();
  if (index.ndim() == x.ndim()) reach[dim] = x.size(dim);
  internal::require(std::ranges::equal(reach, x.shape(), std::less_equal{}),
                    "{}: expected an index no larger than {} outside dimension {}, but got {}", op,
                    x.shape(), dim, index.shape());
  internal::require(x.size(dim) > 0 || index.numel() == 0,
                    "{}: no index is in range for dimension {} of {}", op, dim, x.shape());
  return reach;
}

Tensor gather_for(std::string_view op, const Tensor& x, int dim, const Tensor& index) {
  dim = internal::wrap_dim(op, dim, x.ndim());
  const Tensor part = internal::leading_part(x, check_index(op, x, dim, index));
  const AroundDim around(x, dim);
  const Tensor result = around.empty(index.shape(), x.dtype(), x.device());
  if (result.numel() == 0) return result;
  Tensor out = around(result);
  internal::backend_for(x).gather(out,
                                  {op, around(part).contiguous(), around(index.to(DType::int64))});
  return result;
}

Tensor reversed_along(const Tensor& x, int dim) {
  const AroundDim around(x, dim);
  const Tensor result = around.empty(x.shape(), x.dtype(), x.device());
  Tensor out = around(result);
  internal::backend_for(x).gather(out, {"flip", around(x).contiguous(), {}});
  return result;
}

}  // namespace

Tensor internal::leading_part(const Tensor& x, const Shape& shape) {
  Tensor part = x;
  for (int dim = 0; dim < shape.size(); ++dim) part = part.slice(dim, 0, shape[dim]);
  return part;
}

Tensor internal::index_for_slices(const Shape& shape, int dim, const Tensor& index) {
  dim = wrap_dim("index_select", dim, shape.size());
  require(index.defined() && index.ndim() <= 1 && !is_floating(index.dtype()),
          "index_select: expected a vector of integers as the index, but got {}{}", index.dtype(),
          index.shape());
  Shape line = shape;
  Shape whole = shape;
  std::ranges::fill(line, 1);
  line[dim] = whole[dim] = index.numel();
  return index.to(DType::int64).reshape(line).expand(whole);
}

void internal::scatter_add_in_place(Tensor& x, int dim, const Tensor& index, const Tensor& source) {
  dim = wrap_dim("scatter_add", dim, x.ndim());
  Tensor part = leading_part(x, check_index("scatter_add", x, dim, index));
  require(source.defined(), "scatter_add: the source is undefined");
  require_same_type_and_device("scatter_add", x, source);
  require(std::ranges::equal(index.shape(), source.shape(), std::less_equal{}),
          "scatter_add: expected an index no larger than the source {}, but got {}", source.shape(),
          index.shape());
  if (index.numel() == 0) return;

  // As in every sum, 16-bit floats round only once.
  const DType wide = is_floating(x.dtype()) ? DType::float32 : DType::int64;
  const AroundDim around(x, dim);
  const bool is_direct = x.dtype() == wide && part.is_dense();
  const Tensor sums =
      is_direct ? part : around.empty(part.shape(), wide, x.device()).copy_from(part);
  Tensor out = around(sums);
  backend_for(x).scatter_add(out,
                             {around(leading_part(source, index.shape())).to(wide).contiguous(),
                              around(index.to(DType::int64))});
  if (!is_direct) part.copy_from(sums);
}

Tensor gather(const Tensor& x, int dim, const Tensor& index) {
  return gather_for("gather", x, dim, index);
}

Tensor index_select(const Tensor& x, int dim, const Tensor& index) {
  return gather_for("index_select", x, dim, internal::index_for_slices(x.shape(), dim, index));
}

Tensor scatter_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source) {
  Tensor result = x.clone();
  internal::scatter_add_in_place(result, dim, index, source);
  return result;
}

Tensor flip(const Tensor& x, const Dims& dims) {
  Tensor result = x;
  Dims seen;
  for (const int64_t named : dims) {
    const int dim = internal::wrap_dim("flip", named, x.ndim());
    internal::require(std::ranges::count(seen, dim) == 0, "flip: {} names dimension {} twice", dims,
                      dim);
    seen.push_back(dim);
    if (x.numel() > 0) result = reversed_along(result, dim);
  }
  return result.shares_storage_with(x) ? x.clone() : result;
}

}  // namespace lockstep
