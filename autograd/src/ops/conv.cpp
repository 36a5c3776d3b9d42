#include "lockstep/autograd/function.h"
#include "lockstep/autograd/image_ops.h"
#include "lockstep/internal/gradient_ops.h"
#include "lockstep/tensor/ops.h"

namespace lockstep {

Variable conv2d(const Variable& input, const Variable& weight, const Variable& bias,
                const Conv2dOptions& options) {
  const auto backward = [options](const autograd::Context& context) {
    const Tensor& grad = context.grad();
    const Tensor& x = context.saved(0);
    const Tensor& w = context.saved(1);
    autograd::Gradients grads(3);
    if (context.needs(0)) grads[0] = internal::conv2d_backward_input(grad, w, x.shape(), options);
    if (context.needs(1)) grads[1] = internal::conv2d_backward_weight(grad, x, w.shape(), options);
    if (context.needs(2)) grads[2] = sum(grad, {0, 2, 3});
    return grads;
  };
  return autograd::record("conv2d", conv2d(input.value(), weight.value(), bias.value(), options),
                          {input, weight, bias}, {input.value(), weight.value()}, backward);
}

}  // namespace lockstep
