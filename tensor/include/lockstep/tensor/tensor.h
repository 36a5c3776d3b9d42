#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/tensor/device.h"
#include "lockstep/tensor/dtype.h"
#include "lockstep/tensor/error.h"
#include "lockstep/tensor/shape.h"

namespace lockstep {

namespace internal {
struct Storage;
struct TensorAccess;
}  // namespace internal

/// The order of elements in memory. It never changes what an index means.
enum class Layout {
  row_major,
  channels_last,  ///< A tensor of shape N,C,H,W stored as N,H,W,C.
};

struct TensorOptions {
  DType dtype = DType::float32;
  Device device{};
  Layout layout = Layout::row_major;
};

/// A strided view of shared storage. Copying a Tensor copies the view; clone() copies the elements.
class Tensor {
 public:
  /// An undefined tensor, which stands for "none".
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  /// Assignment replaces the view and writes no element. So `x.select(0, 1) = y` does not compile:
  /// use copy_from().
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;
  ~Tensor() = default;

  static Tensor empty(const Shape& shape, const TensorOptions& options = {});
  static Tensor full(const Shape& shape, Scalar value, const TensorOptions& options = {});
  static Tensor zeros(const Shape& shape, const TensorOptions& options = {});
  static Tensor ones(const Shape& shape, const TensorOptions& options = {});
  /// The same shape, type, device and order in memory as `other`.
  static Tensor empty_like(const Tensor& other);
  static Tensor zeros_like(const Tensor& other);
  /// 0, 1, ..., count - 1, as int64.
  static Tensor arange(int64_t count);

  /// A CPU tensor with a copy of `values`, which are in row-major order.
  template <Element T>
  static Tensor from(const std::vector<T>& values, const Shape& shape) {
    return from_host(values.data(), values.size(), dtype_of<T>(), shape);
  }
  template <Element T>
  static Tensor from(const std::vector<T>& values) {
    return from(values, {static_cast<int64_t>(values.size())});
  }

  bool defined() const { return storage_ != nullptr; }
  const Shape& shape() const { return shape_; }
  const Strides& strides() const { return strides_; }
  int ndim() const { return shape_.size(); }
  int64_t size(int dim) const;
  int64_t numel() const { return shape_.numel(); }
  size_t nbytes() const { return static_cast<size_t>(numel()) * size_of(dtype_); }
  DType dtype() const { return dtype_; }
  Device device() const;
  bool is_contiguous(Layout layout = Layout::row_major) const;
  /// Whether the elements fill one block of memory, in any order of dimensions.
  bool is_dense() const;
  bool shares_storage_with(const Tensor& other) const;
  /// Grows with every write to the storage, through any view.
  uint64_t version() const;

  // Views. They share storage with this tensor.

  /// One size may be -1. Copies only when no strides can express the result.
  Tensor reshape(const Shape& shape) const;
  /// Merges the dimensions from `first_dim` on, by reshape().
  Tensor flatten(int first_dim = 0) const;
  Tensor permute(const Dims& order) const;
  Tensor transpose(int dim_a, int dim_b) const;
  /// Python's [start:end:step]: negative bounds count from the end, and bounds are clamped.
  Tensor slice(int dim, int64_t start, int64_t end, int64_t step = 1) const;
  /// One position along `dim`, which is removed.
  Tensor select(int dim, int64_t index) const;
  Tensor squeeze(int dim) const;
  Tensor unsqueeze(int dim) const;
  /// Broadcasts to `shape` without copying. The result cannot be written to.
  Tensor expand(const Shape& shape) const;
  /// Any view that stays inside the storage, starting `offset` elements after this one.
  Tensor as_strided(const Shape& shape, const Strides& strides, int64_t offset = 0) const;

  // Copies. All but clone() return this tensor itself when it is already as asked.

  Tensor clone() const;
  Tensor contiguous(Layout layout = Layout::row_major) const;
  Tensor to(DType dtype) const;
  Tensor to(Device target) const;

  // Writes, seen through every view.

  Tensor& fill(Scalar value);
  /// Broadcasts and converts `source` as needed. Between two devices, it waits for both.
  Tensor& copy_from(const Tensor& source);
  Tensor& operator+=(const Tensor& other);
  Tensor& operator+=(Scalar other);
  Tensor& operator-=(const Tensor& other);
  Tensor& operator-=(Scalar other);
  Tensor& operator*=(const Tensor& other);
  Tensor& operator*=(Scalar other);
  Tensor& operator/=(const Tensor& other);
  Tensor& operator/=(Scalar other);

  // Reads. These wait for the device, and convert to T.

  template <Element T = float>
  T item() const {
    T value;
    to_host(&value, 1, dtype_of<T>());
    return value;
  }
  /// The elements in row-major order, whatever the layout.
  template <Element T = float>
  std::vector<T> to_vector() const {
    std::vector<T> values(static_cast<size_t>(numel()));
    to_host(values.data(), values.size(), dtype_of<T>());
    return values;
  }

  // The first element of a CPU tensor of type T. strides() leads to the others.

  template <Element T>
  const T* data() const {
    return static_cast<const T*>(host_address(dtype_of<T>()));
  }
  template <Element T>
  T* mutable_data() {
    mark_written();
    return static_cast<T*>(host_address(dtype_of<T>()));
  }

 private:
  friend struct internal::TensorAccess;

  static Tensor from_host(const void* values, size_t count, DType dtype, const Shape& shape);
  void to_host(void* values, size_t count, DType dtype) const;
  void* host_address(DType expected) const;
  void mark_written();
  internal::Storage& storage() const;
  Tensor view(const Shape& shape, const Strides& strides, int64_t offset = 0) const;

  std::shared_ptr<internal::Storage> storage_;
  int64_t offset_ = 0;
  Shape shape_;
  Strides strides_;
  DType dtype_ = DType::float32;
};

/// The elements in nested brackets, abridged when there are many, then the type and shape.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace lockstep
