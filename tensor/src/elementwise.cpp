#include <string_view>

#include "lockstep/internal/check.h"
#include "lockstep/internal/layout.h"
#include "lockstep/tensor/ops.h"

#include "backend.h"

namespace lockstep {

using internal::backend_for;
using internal::BinaryOp;
using internal::UnaryOp;

namespace {

DType floating(DType dtype) {
  return is_floating(dtype) ? dtype : DType::float32;
}

DType promote(DType a, DType b) {
  if (a == b) return a;
  if (is_floating(a) != is_floating(b)) return is_floating(a) ? a : b;
  if (is_floating(a)) return DType::float32;
  return size_of(a) > size_of(b) ? a : b;
}

/// A side of a binary operation.
struct Operand {
  Operand(const Tensor& value) : tensor(value), dtype(value.dtype()) {}

  /// The number keeps its full precision, yet does not widen the result beyond `other`'s type.
  Operand(Scalar number, const Tensor& other)
      : tensor(Tensor::full(
            {}, number, {number.is_floating() ? DType::float32 : DType::int64, other.device()})),
        dtype(number.is_floating() ? floating(other.dtype()) : other.dtype()) {}

  Tensor tensor;
  DType dtype;
};

/// As in PyTorch, a tensor without dimensions widens the result no more than a number does.
DType common_type(const Operand& a, const Operand& b) {
  const bool same_kind = is_floating(a.dtype) == is_floating(b.dtype);
  if (same_kind && a.tensor.ndim() > 0 && b.tensor.ndim() == 0) return a.dtype;
  if (same_kind && b.tensor.ndim() > 0 && a.tensor.ndim() == 0) return b.dtype;
  return promote(a.dtype, b.dtype);
}

DType result_type(BinaryOp op, const Operand& a, const Operand& b) {
  switch (op) {
    case BinaryOp::equal:
    case BinaryOp::not_equal:
    case BinaryOp::less:
    case BinaryOp::less_equal: return DType::uint8;
    case BinaryOp::divide:
    case BinaryOp::power: return floating(common_type(a, b));
    default: return common_type(a, b);
  }
}

/// The result follows the memory order of a full-size operand, so images stay channels-last.
Tensor empty_result(const Shape& shape, DType dtype, const Tensor& a, const Tensor& b) {
  if (b.shape() == shape && b.is_dense() && (a.shape() != shape || !a.is_dense())) {
    return internal::empty_like(b, dtype);
  }
  if (a.shape() == shape) return internal::empty_like(a, dtype);
  return Tensor::empty(shape, {dtype, a.device()});
}

Tensor unary(UnaryOp op, const Tensor& x, DType dtype) {
  Tensor out = internal::empty_like(x, dtype);
  if (out.numel() > 0) backend_for(x).unary(out, op, x);
  return out;
}

Tensor binary(std::string_view name, BinaryOp op, const Operand& a, const Operand& b) {
  internal::require(a.tensor.defined() && b.tensor.defined(), "{}: a tensor is undefined", name);
  internal::require_same_device(name, a.tensor, b.tensor);
  const Shape shape = internal::broadcast_shapes(name, a.tensor.shape(), b.tensor.shape());
  Tensor out = empty_result(shape, result_type(op, a, b), a.tensor, b.tensor);
  if (out.numel() > 0) backend_for(out).binary(out, op, a.tensor, b.tensor);
  return out;
}

Tensor& update(std::string_view name, BinaryOp op, Tensor& target, const Operand& other) {
  internal::require_same_device(name, target, other.tensor);
  internal::require(is_floating(target.dtype()) || !is_floating(result_type(op, target, other)),
                    "{}: cannot store a floating-point result in a tensor of {}", name,
                    target.dtype());
  const Tensor source = internal::prepare_write(name, target, other.tensor);
  if (target.numel() > 0) backend_for(target).binary(target, op, target, source);
  return target;
}

}  // namespace

Tensor operator-(const Tensor& x) {
  return unary(UnaryOp::negate, x, x.dtype());
}
Tensor abs(const Tensor& x) {
  return unary(UnaryOp::abs, x, x.dtype());
}
Tensor sign(const Tensor& x) {
  return unary(UnaryOp::sign, x, x.dtype());
}
Tensor relu(const Tensor& x) {
  return unary(UnaryOp::relu, x, x.dtype());
}
Tensor exp(const Tensor& x) {
  return unary(UnaryOp::exp, x, floating(x.dtype()));
}
Tensor log(const Tensor& x) {
  return unary(UnaryOp::log, x, floating(x.dtype()));
}
Tensor sqrt(const Tensor& x) {
  return unary(UnaryOp::sqrt, x, floating(x.dtype()));
}
Tensor tanh(const Tensor& x) {
  return unary(UnaryOp::tanh, x, floating(x.dtype()));
}
Tensor sigmoid(const Tensor& x) {
  return unary(UnaryOp::sigmoid, x, floating(x.dtype()));
}
Tensor pow(const Tensor& x, double exponent) {
  return binary("pow", BinaryOp::power, x, {exponent, x});
}

Tensor operator+(const Tensor& a, const Tensor& b) {
  return binary("add", BinaryOp::add, a, b);
}
Tensor operator+(const Tensor& a, Scalar b) {
  return binary("add", BinaryOp::add, a, {b, a});
}
Tensor operator+(Scalar a, const Tensor& b) {
  return binary("add", BinaryOp::add, {a, b}, b);
}
Tensor& Tensor::operator+=(const Tensor& other) {
  return update("+=", BinaryOp::add, *this, other);
}
Tensor& Tensor::operator+=(Scalar other) {
  return update("+=", BinaryOp::add, *this, {other, *this});
}

Tensor operator-(const Tensor& a, const Tensor& b) {
  return binary("subtract", BinaryOp::subtract, a, b);
}
Tensor operator-(const Tensor& a, Scalar b) {
  return binary("subtract", BinaryOp::subtract, a, {b, a});
}
Tensor operator-(Scalar a, const Tensor& b) {
  return binary("subtract", BinaryOp::subtract, {a, b}, b);
}
Tensor& Tensor::operator-=(const Tensor& other) {
  return update("-=", BinaryOp::subtract, *this, other);
}
Tensor& Tensor::operator-=(Scalar other) {
  return update("-=", BinaryOp::subtract, *this, {other, *this});
}

Tensor operator*(const Tensor& a, const Tensor& b) {
  return binary("multiply", BinaryOp::multiply, a, b);
}
Tensor operator*(const Tensor& a, Scalar b) {
  return binary("multiply", BinaryOp::multiply, a, {b, a});
}
Tensor operator*(Scalar a, const Tensor& b) {
  return binary("multiply", BinaryOp::multiply, {a, b}, b);
}
Tensor& Tensor::operator*=(const Tensor& other) {
  return update("*=", BinaryOp::multiply, *this, other);
}
Tensor& Tensor::operator*=(Scalar other) {
  return update("*=", BinaryOp::multiply, *this, {other, *this});
}

Tensor operator/(const Tensor& a, const Tensor& b) {
  return binary("divide", BinaryOp::divide, a, b);
}
Tensor operator/(const Tensor& a, Scalar b) {
  return binary("divide", BinaryOp::divide, a, {b, a});
}
Tensor operator/(Scalar a, const Tensor& b) {
  return binary("divide", BinaryOp::divide, {a, b}, b);
}
Tensor& Tensor::operator/=(const Tensor& other) {
  return update("/=", BinaryOp::divide, *this, other);
}
Tensor& Tensor::operator/=(Scalar other) {
  return update("/=", BinaryOp::divide, *this, {other, *this});
}

Tensor maximum(const Tensor& a, const Tensor& b) {
  return binary("maximum", BinaryOp::maximum, a, b);
}
Tensor maximum(const Tensor& a, Scalar b) {
  return binary("maximum", BinaryOp::maximum, a, {b, a});
}
Tensor minimum(const Tensor& a, const Tensor& b) {
  return binary("minimum", BinaryOp::minimum, a, b);
}
Tensor minimum(const Tensor& a, Scalar b) {
  return binary("minimum", BinaryOp::minimum, a, {b, a});
}
Tensor equal(const Tensor& a, const Tensor& b) {
  return binary("equal", BinaryOp::equal, a, b);
}
Tensor equal(const Tensor& a, Scalar b) {
  return binary("equal", BinaryOp::equal, a, {b, a});
}
Tensor not_equal(const Tensor& a, const Tensor& b) {
  return binary("not_equal", BinaryOp::not_equal, a, b);
}
Tensor not_equal(const Tensor& a, Scalar b) {
  return binary("not_equal", BinaryOp::not_equal, a, {b, a});
}
Tensor less(const Tensor& a, const Tensor& b) {
  return binary("less", BinaryOp::less, a, b);
}
Tensor less(const Tensor& a, Scalar b) {
  return binary("less", BinaryOp::less, a, {b, a});
}
Tensor less_equal(const Tensor& a, const Tensor& b) {
  return binary("less_equal", BinaryOp::less_equal, a, b);
}
Tensor less_equal(const Tensor& a, Scalar b) {
  return binary("less_equal", BinaryOp::less_equal, a, {b, a});
}
Tensor greater(const Tensor& a, const Tensor& b) {
  return binary("greater", BinaryOp::less, b, a);
}
Tensor greater(const Tensor& a, Scalar b) {
  return binary("greater", BinaryOp::less, {b, a}, a);
}
Tensor greater_equal(const Tensor& a, const Tensor& b) {
  return binary("greater_equal", BinaryOp::less_equal, b, a);
}
Tensor greater_equal(const Tensor& a, Scalar b) {
  return binary("greater_equal", BinaryOp::less_equal, {b, a}, a);
}

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  internal::require(condition.dtype() == DType::uint8,
                    "where: expected a condition of uint8, but got {}", condition.dtype());
  internal::require_same_device("where", condition, a);
  internal::require_same_device("where", condition, b);
  const Shape shape = internal::broadcast_shapes(
      "where", condition.shape(), internal::broadcast_shapes("where", a.shape(), b.shape()));
  Tensor out = empty_result(shape, common_type(a, b), condition, a);
  if (out.numel() > 0) {
    backend_for(out).where(out, condition, a.to(out.dtype()), b.to(out.dtype()));
  }
  return out;
}

Tensor internal::relu_backward(const Tensor& grad, const Tensor& output) {
  Tensor out = Tensor::empty_like(output);
  if (out.numel() > 0) backend_for(out).binary(out, BinaryOp::relu_backward, grad, output);
  return out;
}

}  // namespace lockstep
