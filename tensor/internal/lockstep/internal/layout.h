#pragma once

#include <cstddef>
#include <string_view>

#include "lockstep/tensor/tensor.h"

namespace lockstep::internal {

/// The position of `dim`, which may count from the end, among `ndim` dimensions.
int wrap_dim(std::string_view op, int64_t dim, int ndim);

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);

/// The dimensions of `tensor`, from the slowest in memory to the fastest.
Dims memory_order(const Tensor& tensor);

/// The memory order of a layout.
Dims memory_order(Layout layout, int ndim);

/// The permutation that undoes `order`.
Dims inverse_permutation(const Dims& order);

/// Strides without gaps that put the dimensions in `order`, slowest first.
Strides dense_strides(const Shape& shape, const Dims& order);

/// Whether the two have the same shape, and each index lies equally far from the first element.
bool same_layout(const Tensor& a, const Tensor& b);

/// A new tensor whose dimensions lie in memory in `order`.
Tensor empty_in_order(const Shape& shape, const Dims& order, DType dtype, Device device);

/// A new tensor in the same memory order as `other`, of another type.
Tensor empty_like(const Tensor& other, DType dtype);

/// Untyped access to a tensor on any device.
struct TensorAccess {
  static Tensor allocate(const Shape& shape, const Strides& strides, DType dtype, Device device);
  static const std::byte* bytes(const Tensor& tensor);
  static std::byte* mutable_bytes(Tensor& tensor);
  /// A uint8 vector.
  static Tensor all_bytes_of(std::shared_ptr<Storage> storage);
  /// The same bytes as a scalar of a type that is no wider.
  static Tensor first_element_as(const Tensor& tensor, DType dtype);
  /// Whether no other tensor can see this one's storage.
  static bool is_sole_owner(const Tensor& tensor);
};

}  // namespace lockstep::internal
