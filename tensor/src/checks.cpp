

#include "lockstep/internal/check.h"
#include "lockstep/internal/layout.h"

#include "backend.h"

namespace lockstep::internal {
namespace {

const std::byte* end_of(const Tensor& tensor) {
  int64_t last = 0;
  for (int dim = 0; dim < tensor.ndim(); ++dim) {
    last += (tensor.shape()[dim] - 1) * tensor.strides()[dim];
  }
  return TensorAccess::bytes(tensor) + static_cast<size_t>(last + 1) * size_of(tensor.dtype());
}

bool overlap_partly(const Tensor& a, const Tensor& b) {
  if (!a.shares_storage_with(b) || a.numel() == 0 || b.numel() == 0) return false;
  if (TensorAccess::bytes(a) == TensorAccess::bytes(b) && same_layout(a, b)) return false;
  return TensorAccess::bytes(a) < end_of(b) && TensorAccess::bytes(b) < end_of(a);
}

}  // namespace

void require_same_device(std::string_view op, const Tensor& a, const Tensor& b) {
  if (!b.defined()) return;
  require(a.device() == b.device(), "{}: expected tensors on one device, but got {} and {}", op,
          a.device(), b.device());
}

void require_same_type_and_device(std::string_view op, const Tensor& a, const Tensor& b) {
  if (!b.defined()) return;
  require_same_device(op, a, b);
  require(a.dtype() == b.dtype(), "{}: expected tensors of one type, but got {} and {}", op,
          a.dtype(), b.dtype());
}

void require_floating(std::string_view op, const Tensor& x) {
  require(x.defined(), "{}: the tensor is undefined", op);
  require(is_floating(x.dtype()), "{}: expected a floating-point tensor, but got {}", op,
          x.dtype());
}

void require_images(std::string_view op, const Tensor& x) {
  require_floating(op, x);
  require(x.ndim() == 4, "{}: expected an input of shape [N, C, H, W], but got {}", op, x.shape());
}

Tensor prepare_write(std::string_view op, const Tensor& target, const Tensor& source) {
  for (int dim = 0; dim < target.ndim(); ++dim) {
    require(target.strides()[dim] != 0 || target.shape()[dim] <= 1 || target.numel() == 0,
            "{}: cannot write to a broadcast tensor, whose elements share memory; clone() it first",
            op);
  }
  if (!source.defined()) return source;
  require(broadcast_shapes(op, target.shape(), source.shape()) == target.shape(),
          "{}: cannot broadcast {} to the target's shape {}", op, source.shape(), target.shape());
  return overlap_partly(target, source) ? source.clone() : source;
}

}  // namespace lockstep::internal
