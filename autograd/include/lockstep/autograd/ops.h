#pragma once

#include <initializer_list>
#include <vector>

#include "lockstep/autograd/variable.h"
#include "lockstep/tensor/ops.h"

/// Differentiable forms of tensor/ops.h.
namespace lockstep {

Variable operator-(const Variable& x);
Variable abs(const Variable& x);
Variable relu(const Variable& x);
Variable exp(const Variable& x);
Variable log(const Variable& x);
Variable sqrt(const Variable& x);
Variable tanh(const Variable& x);
Variable sigmoid(const Variable& x);
Variable pow(const Variable& x, double exponent);

Variable operator+(const Variable& a, const Variable& b);
Variable operator+(const Variable& a, Scalar b);
Variable operator+(Scalar a, const Variable& b);
Variable operator-(const Variable& a, const Variable& b);
Variable operator-(const Variable& a, Scalar b);
Variable operator-(Scalar a, const Variable& b);
Variable operator*(const Variable& a, const Variable& b);
Variable operator*(const Variable& a, Scalar b);
Variable operator*(Scalar a, const Variable& b);
Variable operator/(const Variable& a, const Variable& b);
Variable operator/(const Variable& a, Scalar b);
Variable operator/(Scalar a, const Variable& b);
/// Where the two are equal, each gets half the gradient.
Variable maximum(const Variable& a, const Variable& b);
Variable maximum(const Variable& a, Scalar b);
Variable minimum(const Variable& a, const Variable& b);
Variable minimum(const Variable& a, Scalar b);
Variable where(const Tensor& condition, const Variable& a, const Variable& b);

Variable sum(const Variable& x, const Dims& dims = {}, bool keep_dims = false);
Variable mean(const Variable& x, const Dims& dims = {}, bool keep_dims = false);
/// Equal extremes share the gradient.
Variable max(const Variable& x, const Dims& dims = {}, bool keep_dims = false);
Variable min(const Variable& x, const Dims& dims = {}, bool keep_dims = false);

Variable softmax(const Variable& x, int dim);
Variable log_softmax(const Variable& x, int dim);

Variable matmul(const Variable& a, const Variable& b);
/// input x weight^T + bias, over the input's last dimension. `bias` may be undefined.
Variable linear(const Variable& input, const Variable& weight, const Variable& bias = {});

Variable cat(const std::vector<Variable>& variables, int dim = 0);
Variable cat(std::initializer_list<Variable> variables, int dim = 0);

}  // namespace lockstep
