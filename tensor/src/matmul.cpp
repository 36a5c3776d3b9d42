#include "lockstep/internal/check.h"
#include "lockstep/internal/layout.h"
#include "lockstep/tensor/ops.h"

#include "backend.h"

namespace lockstep {
namespace {

Shape batch_shape(const Tensor& matrices) {
  Shape shape;
  for (int dim = 0; dim < matrices.ndim() - 2; ++dim) shape.push_back(matrices.shape()[dim]);
  return shape;
}

Shape with_matrix(Shape batch, int64_t rows, int64_t columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

/// Broadcasts the batch dimensions and merges them into one.
Tensor stacked(const Tensor& matrices, const Shape& batch) {
  const int64_t rows = matrices.size(-2);
  const int64_t columns = matrices.size(-1);
  return matrices.expand(with_matrix(batch, rows, columns)).reshape({batch.numel(), rows, columns});
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  return internal::matmul_with_bias(a, b, {});
}

Tensor internal::matmul_with_bias(const Tensor& a, const Tensor& b, const Tensor& bias) {
  require_floating("matmul", a);
  require_floating("matmul", b);
  require_same_type_and_device("matmul", a, b);
  require_same_type_and_device("matmul", a, bias);
  require(a.ndim() > 0 && b.ndim() > 0, "matmul: expected vectors or matrices, but got {} and {}",
          a.shape(), b.shape());
  const Tensor left = a.ndim() == 1 ? a.unsqueeze(0) : a;
  const Tensor right = b.ndim() == 1 ? b.unsqueeze(1) : b;
  require(left.size(-1) == right.size(-2),
          "matmul: the left has {} columns but the right has {} rows ({} x {})", left.size(-1),
          right.size(-2), a.shape(), b.shape());

  const Shape batch = broadcast_shapes("matmul", batch_shape(left), batch_shape(right));
  Tensor out =
      Tensor::empty(with_matrix(batch, left.size(-2), right.size(-1)), {a.dtype(), a.device()});
  if (out.numel() == 0 || left.size(-1) == 0) {
    bias.defined() ? out.copy_from(bias) : out.fill(0);
  } else {
    Tensor products = stacked(out, batch);
    backend_for(a).matmul(products, stacked(left, batch), stacked(right, batch),
                          bias.defined() ? bias.contiguous() : bias);
  }
  if (a.ndim() == 1) out = out.squeeze(-2);
  if (b.ndim() == 1) out = out.squeeze(-1);
  return out;
}

}  // namespace lockstep
