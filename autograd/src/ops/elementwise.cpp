#include <string>
#include <utility>

#include "lockstep/autograd/function.h"
#include "lockstep/autograd/ops.h"
#include "lockstep/internal/gradient_ops.h"

namespace lockstep {

using autograd::Context;
using autograd::Gradients;
using autograd::record;

namespace {

/// A function of `x` whose gradient is backward(grad).
template <typename Backward>
Variable record_unary(std::string name, Tensor result, const Variable& x, Backward backward) {
  return record(
      std::move(name), std::move(result), {x}, {},
      [backward](const Context& context) -> Gradients { return {backward(context.grad())}; });
}

/// A function of `x` whose gradient is backward(grad, saved).
template <typename Backward>
Variable record_unary(std::string name, const Tensor& result, const Variable& x,
                      const Tensor& saved, Backward backward) {
  return record(std::move(name), result, {x}, {saved},
                [backward](const Context& context) -> Gradients {
                  return {backward(context.grad(), context.saved(0))};
                });
}

Tensor unchanged(const Tensor& grad) {
  return grad;
}

Tensor negated(const Tensor& grad) {
  return -grad;
}

/// The part of `grad` for an operand of maximum() or minimum(): none if it lost, half if it tied.
Tensor share_of(const Tensor& grad, const Tensor& lost, const Tensor& tied) {
  return where(lost, Tensor::zeros_like(grad), where(tied, grad * 0.5, grad));
}

Variable record_choice(std::string name, Tensor result, const Variable& a, const Variable& b,
                       Tensor (*loses_to)(const Tensor&, const Tensor&)) {
  return record(std::move(name), std::move(result), {a, b}, {a.value(), b.value()},
                [loses_to](const Context& context) -> Gradients {
                  const Tensor& left = context.saved(0);
                  const Tensor& right = context.saved(1);
                  const Tensor tied = equal(left, right);
                  return {share_of(context.grad(), loses_to(left, right), tied),
                          share_of(context.grad(), loses_to(right, left), tied)};
                });
}

}  // namespace

Variable operator-(const Variable& x) {
  return record_unary("negate", -x.value(), x, negated);
}

Variable abs(const Variable& x) {
  return record_unary("abs", abs(x.value()), x, x.value(),
                      [](const Tensor& grad, const Tensor& input) { return grad * sign(input); });
}

Variable relu(const Variable& x) {
  const Tensor result = relu(x.value());
  return record_unary("relu", result, x, result, internal::relu_backward);
}

Variable exp(const Variable& x) {
  const Tensor result = exp(x.value());
  return record_unary("exp", result, x, result,
                      [](const Tensor& grad, const Tensor& y) { return grad * y; });
}

Variable log(const Variable& x) {
  return record_unary("log", log(x.value()), x, x.value(),
                      [](const Tensor& grad, const Tensor& input) { return grad / input; });
}

Variable sqrt(const Variable& x) {
  const Tensor result = sqrt(x.value());
  return record_unary("sqrt", result, x, result,
                      [](const Tensor& grad, const Tensor& y) { return grad / (2 * y); });
}

Variable tanh(const Variable& x) {
  const Tensor result = tanh(x.value());
  return record_unary("tanh", result, x, result,
                      [](const Tensor& grad, const Tensor& y) { return grad * (1 - y * y); });
}

Variable sigmoid(const Variable& x) {
  const Tensor result = sigmoid(x.value());
  return record_unary("sigmoid", result, x, result,
                      [](const Tensor& grad, const Tensor& y) { return grad * y * (1 - y); });
}

Variable pow(const Variable& x, double exponent) {
  return record_unary("pow", pow(x.value(), exponent), x, x.value(),
                      [exponent](const Tensor& grad, const Tensor& input) {
                        if (exponent == 0) return Tensor::zeros_like(input);
                        return grad * exponent * pow(input, exponent - 1);
                      });
}

Variable operator+(const Variable& a, const Variable& b) {
  return record("add", a.value() + b.value(), {a, b}, {}, [](const Context& context) -> Gradients {
    return {context.grad(), context.grad()};
  });
}

Variable operator+(const Variable& a, Scalar b) {
  return record_unary("add", a.value() + b, a, unchanged);
}

Variable operator+(Scalar a, const Variable& b) {
  return b + a;
}

Variable operator-(const Variable& a, const Variable& b) {
  return record("subtract", a.value() - b.value(), {a, b}, {},
                [](const Context& context) -> Gradients {
                  return {context.grad(), context.needs(1) ? -context.grad() : Tensor()};
                });
}

Variable operator-(const Variable& a, Scalar b) {
  return record_unary("subtract", a.value() - b, a, unchanged);
}

Variable operator-(Scalar a, const Variable& b) {
  return record_unary("subtract", a - b.value(), b, negated);
}

Variable operator*(const Variable& a, const Variable& b) {
  // Each factor is read only for the other's gradient.
  return record(
      "multiply", a.value() * b.value(), {a, b},
      {b.requires_grad() ? a.value() : Tensor(), a.requires_grad() ? b.value() : Tensor()},
      [](const Context& context) -> Gradients {
        return {context.needs(0) ? context.grad() * context.saved(1) : Tensor(),
                context.needs(1) ? context.grad() * context.saved(0) : Tensor()};
      });
}

Variable operator*(const Variable& a, Scalar b) {
  return record_unary("multiply", a.value() * b, a, [b](const Tensor& grad) { return grad * b; });
}

Variable operator*(Scalar a, const Variable& b) {
  return b * a;
}

Variable operator/(const Variable& a, const Variable& b) {
  return record("divide", a.value() / b.value(), {a, b}, {a.value(), b.value()},
                [](const Context& context) -> Gradients {
                  const Tensor& divisor = context.saved(1);
                  const Tensor scaled = context.grad() / divisor;
                  return {scaled,
                          context.needs(1) ? -scaled * (context.saved(0) / divisor) : Tensor()};
                });
}

Variable operator/(const Variable& a, Scalar b) {
  return record_unary("divide", a.value() / b, a, [b](const Tensor& grad) { return grad / b; });
}

Variable operator/(Scalar a, const Variable& b) {
  return record_unary(
      "divide", a / b.value(), b, b.value(),
      [a](const Tensor& grad, const Tensor& divisor) { return -grad / divisor * (a / divisor); });
}

Variable maximum(const Variable& a, const Variable& b) {
  return record_choice("maximum", maximum(a.value(), b.value()), a, b, less);
}

Variable maximum(const Variable& a, Scalar b) {
  return record_unary("maximum", maximum(a.value(), b), a, a.value(),
                      [b](const Tensor& grad, const Tensor& input) {
                        return share_of(grad, less(input, b), equal(input, b));
                      });
}

Variable minimum(const Variable& a, const Variable& b) {
  return record_choice("minimum", minimum(a.value(), b.value()), a, b, greater);
}

Variable minimum(const Variable& a, Scalar b) {
  return record_unary("minimum", minimum(a.value(), b), a, a.value(),
                      [b](const Tensor& grad, const Tensor& input) {
                        return share_of(grad, greater(input, b), equal(input, b));
                      });
}

Variable where(const Tensor& condition, const Variable& a, const Variable& b) {
  return record("where", where(condition, a.value(), b.value()), {a, b}, {condition},
                [](const Context& context) -> Gradients {
                  const Tensor& grad = context.grad();
                  const Tensor zero = Tensor::zeros({}, {grad.dtype(), grad.device()});
                  return {where(context.saved(0), grad, zero), where(context.saved(0), zero, grad)};
                });
}

}  // namespace lockstep
