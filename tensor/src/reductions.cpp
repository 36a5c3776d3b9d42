#include <algorithm>
#include <bitset>
#include <string_view>

#include "lockstep/internal/check.h"
#include "lockstep/internal/layout.h"
#include "lockstep/tensor/ops.h"

#include "backend.h"

namespace lockstep {

using internal::ReduceOp;

namespace {

using DimSet = std::bitset<Shape::max_size>;

DimSet dims_to_reduce(std::string_view name, const Dims& dims, int ndim) {
  DimSet reduced;
  if (dims.empty()) return reduced.set();
  for (const int64_t named : dims) {
    const int dim = internal::wrap_dim(name, named, std::max(ndim, 1));
    internal::require(!reduced[dim], "{}: {} names a dimension twice", name, dims);
    reduced.set(dim);
  }
  return reduced;
}

/// A tensor's dimensions, grouped for reading it as [outer, count, inner].
struct Grouping {
  Dims order;
  Shape sizes = {1, 1, 1};
};

/// Follows the order in memory, so that nothing is copied if the reduced dimensions are neighbours
/// there, as N, H and W are in channels-last images.
Grouping group_dims(const Tensor& x, DimSet reduced) {
  std::array<Dims, 3> groups;
  Grouping grouping;
  for (const int64_t dim : internal::memory_order(x)) {
    const int kept_group = grouping.sizes[1] == 1 ? 0 : 2;
    const int group = reduced[dim] ? 1 : kept_group;
    groups[group].push_back(dim);
    grouping.sizes[group] *= x.shape()[static_cast<int>(dim)];
  }
  for (const Dims& group : groups) {
    for (const int64_t dim : group) grouping.order.push_back(dim);
  }
  return grouping;
}

Tensor reduce(std::string_view name, ReduceOp op, DType dtype, const Tensor& x, const Dims& dims,
              bool keep_dims) {
  const DimSet reduced = dims_to_reduce(name, dims, x.ndim());
  const auto [order, sizes] = group_dims(x, reduced);
  const bool has_identity = op == ReduceOp::sum || op == ReduceOp::sum_of_squares;
  internal::require(has_identity || sizes[1] > 0, "{}: there are no elements to choose from in {}",
                    name, x.shape());

  Shape shape = x.shape();
  for (int dim = 0; dim < x.ndim(); ++dim) {
    if (reduced[dim]) shape[dim] = 1;
  }
  Tensor out = internal::empty_in_order(shape, order, dtype, x.device());
  if (x.numel() == 0) {
    out.fill(0);
  } else {
    Tensor rows = out.permute(order).reshape({sizes[0], sizes[2]});
    internal::backend_for(x).reduce(rows, op, x.permute(order).contiguous().reshape(sizes));
  }
  for (int dim = x.ndim() - 1; dim >= 0 && !keep_dims; --dim) {
    if (reduced[dim]) out = out.squeeze(dim);
  }
  return out;
}

/// x minus its maximum along `dim`, in float32, so that exp() cannot overflow.
Tensor below_maximum(std::string_view name, const Tensor& x, int dim) {
  internal::require_floating(name, x);
  internal::wrap_dim(name, dim, std::max(x.ndim(), 1));
  Tensor wide = x.to(DType::float32);
  return x.numel() == 0 ? wide : wide - max(wide, {dim}, true);
}

}  // namespace

Tensor sum(const Tensor& x, const Dims& dims, bool keep_dims) {
  const DType dtype = is_floating(x.dtype()) ? x.dtype() : DType::int64;
  return reduce("sum", ReduceOp::sum, dtype, x, dims, keep_dims);
}

Tensor mean(const Tensor& x, const Dims& dims, bool keep_dims) {
  internal::require_floating("mean", x);
  Tensor total = reduce("mean", ReduceOp::sum, DType::float32, x, dims, keep_dims);
  total /= x.numel() / std::max<int64_t>(total.numel(), 1);
  return total.to(x.dtype());
}

Tensor max(const Tensor& x, const Dims& dims, bool keep_dims) {
  return reduce("max", ReduceOp::max, x.dtype(), x, dims, keep_dims);
}

Tensor min(const Tensor& x, const Dims& dims, bool keep_dims) {
  return reduce("min", ReduceOp::min, x.dtype(), x, dims, keep_dims);
}

Tensor argmax(const Tensor& x, int dim, bool keep_dims) {
  return reduce("argmax", ReduceOp::argmax, DType::int64, x, {dim}, keep_dims);
}

Tensor softmax(const Tensor& x, int dim) {
  Tensor weights = exp(below_maximum("softmax", x, dim));
  weights /= sum(weights, {dim}, true);
  return weights.to(x.dtype());
}

Tensor log_softmax(const Tensor& x, int dim) {
  const Tensor shifted = below_maximum("log_softmax", x, dim);
  return (shifted - log(sum(exp(shifted), {dim}, true))).to(x.dtype());
}

Tensor internal::sum_of_squares(const Tensor& x) {
  return reduce("sum_of_squares", ReduceOp::sum_of_squares, DType::float32, x, {}, false);
}

}  // namespace lockstep
