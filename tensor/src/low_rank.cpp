#include "lockstep/internal/low_rank.h"

#include <initializer_list>
#include <string_view>

#include "lockstep/internal/check.h"

#include "backend.h"

namespace lockstep::internal {
namespace {

/// Undefined ones among the `others` pass.
void require_matrices_like(std::string_view op, const Tensor& matrix,
                           std::initializer_list<Tensor> others = {}) {
  require(matrix.ndim() == 2 && matrix.numel() > 0 && matrix.dtype() == DType::float32 &&
              matrix.is_contiguous(),
          "{}: expected a contiguous float32 matrix, but got {}{}", op, matrix.dtype(),
          matrix.shape());
  for (const Tensor& other : others) {
    if (!other.defined()) continue;
    require_same_type_and_device(op, matrix, other);
    require(other.shape() == matrix.shape() && other.is_contiguous(),
            "{}: expected a contiguous {}, but got {}", op, matrix.shape(), other.shape());
  }
}

void require_factors_of(std::string_view op, const Tensor& matrix, const Tensor& p,
                        const Tensor& q) {
  for (const Tensor& factor : {p, q}) {
    require_matrices_like(op, factor);
    require_same_device(op, matrix, factor);
  }
  require(p.size(0) == q.size(0) && matrix.shape() == Shape{p.size(1), q.size(1)},
          "{}: {} and {} are not the transposed factors of {}", op, p.shape(), q.shape(),
          matrix.shape());
}

}  // namespace

void project_rows(Tensor p, Tensor matrix, const ErrorFeedback& terms, const Tensor& q) {
  require_matrices_like("project_rows", matrix, {terms.grad, terms.error});
  require_factors_of("project_rows", matrix, p, q);
  require_same_type_and_device("project_rows", matrix, terms.scale);
  backend_for(matrix).project_rows(p, matrix, terms, q);
}

void project_columns(Tensor q, const Tensor& matrix, const Tensor& p) {
  require_matrices_like("project_columns", matrix);
  require_factors_of("project_columns", matrix, p, q);
  backend_for(matrix).project_columns(q, matrix, p);
}

void orthonormalize(Tensor out, const Orthonormalization& input) {
  require_matrices_like("orthonormalize", out, {input.vectors, input.fallback});
  require_same_device("orthonormalize", out, input.condition);
  backend_for(out).orthonormalize(out, input);
}

void low_rank_product(Tensor out, const LowRankProduct& product) {
  require_matrices_like("low_rank_product", out, {product.minuend});
  require_factors_of("low_rank_product", out, product.p, product.q);
  require_same_type_and_device("low_rank_product", out, product.scale);
  require_same_device("low_rank_product", out, product.condition);
  backend_for(out).low_rank_product(out, product);
}

}  // namespace lockstep::internal
