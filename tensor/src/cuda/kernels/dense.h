#pragma once

#include "cuda/cuda_backend.h"

/// The element-wise operations of a training step, 16 bytes at a time. They take floating-point
/// tensors that are dense, aligned and of one layout, and return false for anything else.
namespace lockstep::cuda {

bool try_dense_copy(const Stream& stream, Tensor& out, const Tensor& source);
bool try_dense_unary(const Stream& stream, Tensor& out, UnaryOp op, const Tensor& x);
bool try_dense_binary(const Stream& stream, Tensor& out, BinaryOp op, const Tensor& a,
                      const Tensor& b);

}  // namespace lockstep::cuda
