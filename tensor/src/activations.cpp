#include "lockstep/tensor/activations.h"

#include <string_view>

#include "lockstep/internal/check.h"
#include "lockstep/internal/layout.h"

#include "backend.h"

namespace lockstep {

using internal::Activation;

namespace {

/// `x` with the type and the strides of `model`.
Tensor laid_out_like(const Tensor& model, const Tensor& x) {
  if (x.dtype() == model.dtype() && internal::same_layout(x, model)) return x;
  return Tensor::empty_like(model).copy_from(x);
}

Tensor activate(std::string_view name, Activation function, const Tensor& x) {
  internal::require(x.defined(), "{}: the tensor is undefined", name);
  Tensor out = internal::empty_like(x, is_floating(x.dtype()) ? x.dtype() : DType::float32);
  if (out.numel() > 0) internal::backend_for(x).activation(out, function, laid_out_like(out, x));
  return out;
}

}  // namespace

Tensor erf(const Tensor& x) {
  return activate("erf", Activation::erf, x);
}

Tensor gelu(const Tensor& x, GeluApproximation approximate) {
  const bool is_exact = approximate == GeluApproximation::none;
  return activate("gelu", is_exact ? Activation::gelu : Activation::gelu_tanh, x);
}

Tensor silu(const Tensor& x) {
  return activate("silu", Activation::silu, x);
}

Tensor internal::activation_backward(Activation function, const Tensor& grad, const Tensor& x) {
  Tensor out = Tensor::empty_like(x);
  if (out.numel() > 0) {
    backend_for(x).activation_backward(out, function, laid_out_like(out, grad),
                                       laid_out_like(out, x));
  }
  return out;
}

}  // namespace lockstep
