#include "lockstep/internal/layout.h"

#include <algorithm>

#include "lockstep/internal/check.h"

namespace lockstep::internal {

int wrap_dim(std::string_view op, int64_t dim, int ndim) {
  require(-ndim <= dim && dim < ndim, "{}: dimension {} is out of range for {} dimensions", op, dim,
          ndim);
  return static_cast<int>(dim < 0 ? dim + ndim : dim);
}

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  for (int back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const int64_t size_a = a[a.size() - back];
    const int64_t size_b = b[b.size() - back];
    require(size_a == size_b || size_a == 1 || size_b == 1,
            "{}: shapes {} and {} cannot be broadcast together", op, a, b);
    result[result.size() - back] = size_a == 1 ? size_b : size_a;
  }
  return result;
}

Dims memory_order(const Tensor& tensor) {
  // A dimension of one element, or a broadcast one, says nothing about order and keeps its place.
  const auto is_ordered = [&](int dim) {
    return tensor.shape()[dim] > 1 && tensor.strides()[dim] != 0;
  };
  Dims order = memory_order(Layout::row_major, tensor.ndim());
  const auto stride_at = [&](int place) {
    return tensor.strides()[static_cast<int>(order[place])];
  };
  for (int i = 0; i < order.size(); ++i) {
    for (int j = i + 1; j < order.size(); ++j) {
      if (is_ordered(i) && is_ordered(j) && stride_at(j) > stride_at(i)) {
        std::swap(order[i], order[j]);
      }
    }
  }
  return order;
}

Dims memory_order(Layout layout, int ndim) {
  if (layout == Layout::channels_last) {
    require(ndim == 4, "the channels-last layout needs 4 dimensions, not {}", ndim);
    return {0, 2, 3, 1};
  }
  Dims order;
  for (int dim = 0; dim < ndim; ++dim) order.push_back(dim);
  return order;
}

Dims inverse_permutation(const Dims& order) {
  Dims inverse = order;
  for (int place = 0; place < order.size(); ++place) {
    inverse[wrap_dim("permute", order[place], order.size())] = place;
  }
  return inverse;
}

Strides dense_strides(const Shape& shape, const Dims& order) {
  Strides strides = shape;
  int64_t stride = 1;
  for (int place = order.size() - 1; place >= 0; --place) {
    const auto dim = static_cast<int>(order[place]);
    require(shape[dim] >= 0, "a shape cannot have a negative size: {}", shape);
    strides[dim] = stride;
    const bool overflows =
        __builtin_mul_overflow(stride, std::max<int64_t>(shape[dim], 1), &stride);
    require(!overflows && stride < (int64_t{1} << 56), "the shape {} is too large", shape);
  }
  return strides;
}

bool same_layout(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) return false;
  for (int dim = 0; dim < a.ndim(); ++dim) {
    if (a.shape()[dim] > 1 && a.strides()[dim] != b.strides()[dim]) return a.numel() == 0;
  }
  return true;
}

Tensor empty_in_order(const Shape& shape, const Dims& order, DType dtype, Device device) {
  return TensorAccess::allocate(shape, dense_strides(shape, order), dtype, device);
}

Tensor empty_like(const Tensor& other, DType dtype) {
  return empty_in_order(other.shape(), memory_order(other), dtype, other.device());
}

}  // namespace lockstep::internal
