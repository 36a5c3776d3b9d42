#pragma once

#include <initializer_list>
#include <vector>

#include "lockstep/tensor/tensor.h"

/// Arithmetic on tensors, with PyTorch's broadcasting and type promotion. 16-bit floats compute
/// in float32 and round once. Every sum has an order that depends on the operands alone.
namespace lockstep {

Tensor operator-(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor relu(const Tensor& x);

// These turn integers into float32.
Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor pow(const Tensor& x, double exponent);

// A plain number widens the result only from integer to floating point.
Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator+(const Tensor& a, Scalar b);
Tensor operator+(Scalar a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, Scalar b);
Tensor operator-(Scalar a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, Scalar b);
Tensor operator*(Scalar a, const Tensor& b);
/// True division: integers give float32.
Tensor operator/(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, Scalar b);
Tensor operator/(Scalar a, const Tensor& b);
Tensor maximum(const Tensor& a, const Tensor& b);
Tensor maximum(const Tensor& a, Scalar b);
Tensor minimum(const Tensor& a, const Tensor& b);
Tensor minimum(const Tensor& a, Scalar b);

// Comparisons give uint8: 1 where they hold, else 0.
Tensor equal(const Tensor& a, const Tensor& b);
Tensor equal(const Tensor& a, Scalar b);
Tensor not_equal(const Tensor& a, const Tensor& b);
Tensor not_equal(const Tensor& a, Scalar b);
Tensor less(const Tensor& a, const Tensor& b);
Tensor less(const Tensor& a, Scalar b);
Tensor less_equal(const Tensor& a, const Tensor& b);
Tensor less_equal(const Tensor& a, Scalar b);
Tensor greater(const Tensor& a, const Tensor& b);
Tensor greater(const Tensor& a, Scalar b);
Tensor greater_equal(const Tensor& a, const Tensor& b);
Tensor greater_equal(const Tensor& a, Scalar b);

/// `a` where the uint8 `condition` is not zero, else `b`.
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b);

// Reductions over `dims`, or over everything when there are none. Integers sum to int64.
Tensor sum(const Tensor& x, const Dims& dims = {}, bool keep_dims = false);
Tensor mean(const Tensor& x, const Dims& dims = {}, bool keep_dims = false);
Tensor max(const Tensor& x, const Dims& dims = {}, bool keep_dims = false);
Tensor min(const Tensor& x, const Dims& dims = {}, bool keep_dims = false);
/// The first position of the largest value along `dim`, as int64.
Tensor argmax(const Tensor& x, int dim, bool keep_dims = false);

Tensor softmax(const Tensor& x, int dim);
Tensor log_softmax(const Tensor& x, int dim);

/// The matrix product over the last two dimensions, broadcasting the others. A vector counts as
/// a row on the left and as a column on the right.
Tensor matmul(const Tensor& a, const Tensor& b);

/// Joins tensors of one type whose shapes differ only along `dim`.
Tensor cat(const std::vector<Tensor>& tensors, int dim = 0);
Tensor cat(std::initializer_list<Tensor> tensors, int dim = 0);

}  // namespace lockstep
