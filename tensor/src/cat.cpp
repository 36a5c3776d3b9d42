#include <algorithm>

#include "lockstep/internal/check.h"
#include "lockstep/internal/layout.h"
#include "lockstep/tensor/ops.h"

#include "backend.h"

namespace lockstep {

Tensor cat(const std::vector<Tensor>& tensors, int dim) {
  internal::require(!tensors.empty(), "cat: expected at least one tensor");
  const Tensor& first = tensors.front();
  dim = internal::wrap_dim("cat", dim, first.ndim());

  Shape shape = first.shape();
  shape[dim] = 0;
  for (const Tensor& tensor : tensors) {
    internal::require_same_type_and_device("cat", first, tensor);
    Shape expected = first.shape();
    if (tensor.ndim() == first.ndim()) expected[dim] = tensor.shape()[dim];
    internal::require(tensor.shape() == expected,
                      "cat: shapes may differ only in dimension {}, but got {} and {}", dim,
                      first.shape(), tensor.shape());
    shape[dim] += expected[dim];
  }

  const bool has_images = std::ranges::any_of(tensors, [](const Tensor& tensor) {
    return tensor.is_contiguous(Layout::channels_last) && !tensor.is_contiguous();
  });
  const Layout layout = has_images ? Layout::channels_last : Layout::row_major;
  Tensor result = Tensor::empty(shape, {first.dtype(), first.device(), layout});
  int64_t start = 0;
  for (const Tensor& tensor : tensors) {
    result.slice(dim, start, start + tensor.size(dim)).copy_from(tensor);
    start += tensor.size(dim);
  }
  return result;
}

Tensor cat(std::initializer_list<Tensor> tensors, int dim) {
  return cat(std::vector<Tensor>(tensors), dim);
}

}  // namespace lockstep
