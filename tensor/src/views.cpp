#include <algorithm>
#include <optional>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/layout.h"
#include "lockstep/tensor/tensor.h"

#include "storage.h"

namespace lockstep {

using internal::require;
using internal::wrap_dim;

namespace {

/// Replaces a -1 in `wanted` by the size that makes it hold as many elements as `current`.
Shape resolve_shape(const Shape& wanted, const Shape& current) {
  Shape shape = wanted;
  if (auto* unknown = std::ranges::find(shape, -1); unknown != shape.end()) {
    *unknown = 1;
    *unknown = shape.numel() > 0 ? current.numel() / shape.numel() : -1;
  }
  const bool is_valid = std::ranges::none_of(shape, [](int64_t size) { return size < 0; });
  require(is_valid && shape.numel() == current.numel(), "reshape: cannot turn {} into {}", current,
          wanted);
  return shape;
}

Strides row_major_strides(const Shape& shape) {
  return internal::dense_strides(shape, internal::memory_order(Layout::row_major, shape.size()));
}

/// Strides under which the tensor's own memory reads as `shape`, if there are any. A new dimension
/// may span several old ones only if those follow each other in memory at an even pace.
std::optional<Strides> strides_for_reshape(const Tensor& tensor, const Shape& shape) {
  Strides strides = row_major_strides(shape);
  if (tensor.numel() <= 1) return strides;

  int old_dim = tensor.ndim() - 1;
  int64_t run_size = 1;  // Evenly spaced elements that no new dimension has claimed yet.
  int64_t run_stride = 1;
  for (int dim = shape.size() - 1; dim >= 0; --dim) {
    for (; run_size % shape[dim] != 0; --old_dim) {
      const int64_t old_size = tensor.shape()[old_dim];
      if (old_size == 1) continue;
      if (run_size == 1) run_stride = tensor.strides()[old_dim];
      if (tensor.strides()[old_dim] != run_stride * run_size) return std::nullopt;
      run_size *= old_size;
    }
    strides[dim] = run_stride;
    run_size /= shape[dim];
    run_stride *= shape[dim];
  }
  return strides;
}

}  // namespace

Tensor Tensor::view(const Shape& shape, const Strides& strides, int64_t offset) const {
  require(defined(), "the tensor is undefined");
  Tensor result = *this;
  result.shape_ = shape;
  result.strides_ = strides;
  if (shape.numel() > 0) result.offset_ += offset;
  return result;
}

Tensor Tensor::reshape(const Shape& shape) const {
  const Shape resolved = resolve_shape(shape, shape_);
  if (const auto strides = strides_for_reshape(*this, resolved)) return view(resolved, *strides);
  return contiguous().view(resolved, row_major_strides(resolved));
}

Tensor Tensor::flatten(int first_dim) const {
  first_dim = wrap_dim("flatten", first_dim, std::max(ndim(), 1));
  Shape shape;
  for (int dim = 0; dim < first_dim; ++dim) shape.push_back(shape_[dim]);
  shape.push_back(1);
  for (int dim = first_dim; dim < ndim(); ++dim) shape[first_dim] *= shape_[dim];
  return reshape(shape);
}

Tensor Tensor::permute(const Dims& order) const {
  Dims seen;
  Shape shape;
  Strides strides;
  for (const int64_t named : order) {
    const int dim = wrap_dim("permute", named, ndim());
    if (std::ranges::count(seen, dim) == 0) seen.push_back(dim);
    shape.push_back(shape_[dim]);
    strides.push_back(strides_[dim]);
  }
  require(order.size() == ndim() && seen.size() == ndim(),
          "permute: {} does not name each dimension of {} once", order, shape_);
  return view(shape, strides);
}

Tensor Tensor::transpose(int dim_a, int dim_b) const {
  Dims order = internal::memory_order(Layout::row_major, ndim());
  std::swap(order[wrap_dim("transpose", dim_a, ndim())],
            order[wrap_dim("transpose", dim_b, ndim())]);
  return permute(order);
}

Tensor Tensor::slice(int dim, int64_t start, int64_t end, int64_t step) const {
  dim = wrap_dim("slice", dim, ndim());
  require(step > 0, "slice: the step must be positive, but is {}", step);
  const int64_t size = shape_[dim];
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, size);
  end = std::clamp<int64_t>(end < 0 ? end + size : end, start, size);
  step = std::min(step, std::max<int64_t>(size, 1));

  Shape shape = shape_;
  Strides strides = strides_;
  shape[dim] = (end - start + step - 1) / step;
  strides[dim] *= step;
  return view(shape, strides, start * strides_[dim]);
}

Tensor Tensor::select(int dim, int64_t index) const {
  dim = wrap_dim("select", dim, ndim());
  require(-shape_[dim] <= index && index < shape_[dim],
          "select: index {} is out of range for dimension {} of {}", index, dim, shape_);
  if (index < 0) index += shape_[dim];
  return slice(dim, index, index + 1).squeeze(dim);
}

Tensor Tensor::squeeze(int dim) const {
  dim = wrap_dim("squeeze", dim, ndim());
  require(shape_[dim] == 1, "squeeze: dimension {} of {} does not have size 1", dim, shape_);
  Tensor result = *this;
  result.shape_.erase(dim);
  result.strides_.erase(dim);
  return result;
}

Tensor Tensor::unsqueeze(int dim) const {
  dim = wrap_dim("unsqueeze", dim, ndim() + 1);
  Tensor result = view(shape_, strides_);
  result.shape_.insert(dim, 1);
  result.strides_.insert(dim, dim < ndim() ? shape_[dim] * strides_[dim] : 1);
  return result;
}

Tensor Tensor::expand(const Shape& shape) const {
  const int added = shape.size() - ndim();
  require(added >= 0, "expand: cannot broadcast {} to {}", shape_, shape);
  Strides strides;
  for (int dim = 0; dim < shape.size(); ++dim) {
    const int64_t size = dim < added ? 1 : shape_[dim - added];
    require(shape[dim] >= 0 && (size == shape[dim] || size == 1),
            "expand: cannot broadcast {} to {}", shape_, shape);
    strides.push_back(dim >= added && size == shape[dim] ? strides_[dim - added] : 0);
  }
  return view(shape, strides);
}

Tensor Tensor::as_strided(const Shape& shape, const Strides& strides, int64_t offset) const {
  const auto capacity = static_cast<int64_t>(storage().bytes / size_of(dtype_));
  bool fits = shape.size() == strides.size() && -offset_ <= offset && offset <= capacity;
  int64_t last = fits ? offset_ + offset : 0;
  for (int dim = 0; fits && dim < shape.size(); ++dim) {
    int64_t span = 0;
    fits = shape[dim] >= 0 && strides[dim] >= 0 &&
           !__builtin_mul_overflow(shape[dim] - 1, strides[dim], &span) &&
           !__builtin_add_overflow(last, span, &last);
  }
  require(fits && (last < capacity || shape.numel() == 0),
          "as_strided: shape {} with strides {} at offset {} leaves the storage of {} elements",
          shape, strides, offset, capacity);
  return view(shape, strides, offset);
}

}  // namespace lockstep
