#include "lockstep/autograd/autocast.h"
#include "lockstep/autograd/function.h"
#include "lockstep/autograd/ops.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/gradient_ops.h"
#include "lockstep/internal/layer_log.h"

namespace lockstep {

using autograd::Context;
using autograd::Gradients;
using autograd::record;

namespace {

Gradients matmul_backward(const Context& context) {
  Tensor a = context.saved(0);
  Tensor b = context.saved(1);
  Tensor grad = context.grad();
  const bool b_is_vector = b.ndim() == 1;
  if (b_is_vector) {
    b = b.unsqueeze(1);
    grad = grad.unsqueeze(-1);
  }
  if (a.ndim() == 1) {
    a = a.unsqueeze(0);
    grad = grad.unsqueeze(-2);
  }
  Gradients grads(2);
  if (context.needs(0)) grads[0] = matmul(grad, b.transpose(-1, -2));
  if (context.needs(1)) grads[1] = matmul(a.transpose(-1, -2), grad);
  if (context.needs(1) && b_is_vector) grads[1] = grads[1].squeeze(-1);
  return grads;
}

/// Merges all dimensions but the last.
Tensor as_rows(const Tensor& x) {
  Shape leading = x.shape();
  leading.erase(leading.size() - 1);
  return x.reshape({leading.numel(), x.size(-1)});
}

Gradients linear_backward(const Context& context) {
  const Tensor& grad = context.grad();
  Gradients grads = {{}, {}, grad};
  if (context.needs(0)) grads[0] = matmul(grad, context.saved(1));
  if (context.needs(1)) grads[1] = matmul(as_rows(grad).transpose(0, 1), as_rows(context.saved(0)));
  return grads;
}

}  // namespace

Variable matmul(const Variable& a, const Variable& b) {
  const Variable left = autocast(a);
  const Variable right = autocast(b);
  return record("matmul", matmul(left.value(), right.value()), {left, right},
                {left.value(), right.value()}, matmul_backward);
}

Variable linear(const Variable& input, const Variable& weight, const Variable& bias) {
  internal::require(weight.ndim() == 2 && input.ndim() >= 1,
                    "linear: expected an input [..., in] and a weight [out, in], but got {} and {}",
                    input.shape(), weight.shape());
  internal::require(input.size(-1) == weight.size(1),
                    "linear: input has {} features but the weight expects {} (input {}, weight {})",
                    input.size(-1), weight.size(1), input.shape(), weight.shape());
  if (bias.defined()) {
    internal::require(bias.shape() == Shape{weight.size(0)},
                      "linear: expected a bias of shape [{}], but got {}", weight.size(0),
                      bias.shape());
  }
  const Variable x = autocast(input);
  const Variable w = autocast(weight);
  const Variable b = autocast(bias);
  const Tensor result = internal::matmul_with_bias(x.value(), w.value().transpose(0, 1), b.value());
  internal::log_layer({internal::LayerCall::Type::linear, x.shape(), x.requires_grad(), w.size(0)});
  return record("linear", result, {x, w, b}, {x.value(), w.value()}, linear_backward);
}

}  // namespace lockstep
