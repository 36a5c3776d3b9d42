#include "lockstep/autograd/activations.h"

#include <string>
#include <utility>

#include "lockstep/autograd/function.h"
#include "lockstep/internal/activation_ops.h"

namespace lockstep {

using internal::Activation;

namespace {

Variable record_activation(std::string name, Activation function, Tensor result,
                           const Variable& x) {
  return autograd::record(
      std::move(name), std::move(result), {x}, {x.value()},
      [function](const autograd::Context& context) -> autograd::Gradients {
        return {internal::activation_backward(function, context.grad(), context.saved(0))};
      });
}

}  // namespace

Variable erf(const Variable& x) {
  return record_activation("erf", Activation::erf, erf(x.value()), x);
}

Variable gelu(const Variable& x, GeluApproximation approximate) {
  const bool is_exact = approximate == GeluApproximation::none;
  return record_activation("gelu", is_exact ? Activation::gelu : Activation::gelu_tanh,
                           gelu(x.value(), approximate), x);
}

Variable silu(const Variable& x) {
  return record_activation("silu", Activation::silu, silu(x.value()), x);
}

}  // namespace lockstep
