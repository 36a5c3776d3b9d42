#pragma once

#include "lockstep/tensor/tensor.h"

/// The fused operations behind PowerSGD, which approximates a [rows, columns] matrix by P Q^T.
///
/// Both factors are stored transposed: `p` is [rank, rows] and `q` is [rank, columns]. All tensors
/// are contiguous float32 on one device. A `scale` is a float32 scalar, and 1 if it is undefined.
/// A `condition` is a uint8 scalar: if it is defined and zero, nothing is written.
namespace lockstep::internal {

struct ErrorFeedback {
  Tensor grad;
  Tensor error;
  Tensor scale{};
};

/// matrix = grad / scale + error, and then P = matrix Q.
void project_rows(Tensor p, Tensor matrix, const ErrorFeedback& terms, const Tensor& q);

/// Q = matrix^T P.
void project_columns(Tensor q, const Tensor& matrix, const Tensor& p);

struct Orthonormalization {
  Tensor vectors;     ///< One in each row. They may be the result itself.
  Tensor fallback{};  ///< Its row replaces one that depends on those above it. By default zeros.
  Tensor condition{};
};

/// Gram-Schmidt. A row that is not finite gives NaN.
void orthonormalize(Tensor out, const Orthonormalization& input);

struct LowRankProduct {
  Tensor p;
  Tensor q;
  Tensor minuend{};
  Tensor scale{};
  Tensor condition{};
};

/// out = scale P Q^T, or with a minuend, out = minuend - scale P Q^T.
void low_rank_product(Tensor out, const LowRankProduct& product);

}  // namespace lockstep::internal
