#include "lockstep/autograd/autocast.h"
#include "lockstep/autograd/function.h"
#include "lockstep/autograd/image_ops.h"
#include "lockstep/internal/gradient_ops.h"
#include "lockstep/internal/layer_log.h"
#include "lockstep/tensor/ops.h"

namespace lockstep {
namespace {

autograd::Gradients conv2d_backward(const autograd::Context& context,
                                    const Conv2dOptions& options) {
  const Tensor& grad = context.grad();
  const Tensor& x = context.saved(0);
  const Tensor& w = context.saved(1);
  autograd::Gradients grads(3);
  if (context.needs(0)) grads[0] = internal::conv2d_backward_input(grad, w, x.shape(), options);
  if (context.needs(1)) grads[1] = internal::conv2d_backward_weight(grad, x, w.shape(), options);
  if (context.needs(2)) grads[2] = sum(grad, {0, 2, 3});
  return grads;
}

autograd::Gradients conv_transpose2d_backward(const autograd::Context& context,
                                              const ConvTranspose2dOptions& options) {
  // Both passes read it channels-last, so convert it once.
  const Tensor grad = context.grad().contiguous(Layout::channels_last);
  const Tensor& x = context.saved(0);
  const Tensor& w = context.saved(1);
  autograd::Gradients grads(3);
  if (context.needs(0)) {
    grads[0] = internal::conv_transpose2d_backward_input(grad, w, x.shape(), options);
  }
  if (context.needs(1)) {
    grads[1] = internal::conv_transpose2d_backward_weight(grad, x, w.shape(), options);
  }
  if (context.needs(2)) grads[2] = sum(grad, {0, 2, 3});
  return grads;
}

}  // namespace

Variable conv2d(const Variable& input, const Variable& weight, const Variable& bias,
                const Conv2dOptions& options) {
  const Variable x = autocast(input);
  const Variable w = autocast(weight);
  const Variable b = autocast(bias);
  const Tensor result = conv2d(x.value(), w.value(), b.value(), options);
  internal::log_layer({internal::LayerCall::Type::conv,
                       x.shape(),
                       x.requires_grad(),
                       w.size(0),
                       {w.size(2), w.size(3)},
                       options});
  return autograd::record(
      "conv2d", result, {x, w, b}, {x.value(), w.value()},
      [options](const autograd::Context& context) { return conv2d_backward(context, options); });
}

Variable conv_transpose2d(const Variable& input, const Variable& weight, const Variable& bias,
                          const ConvTranspose2dOptions& options) {
  const Variable x = autocast(input);
  const Variable w = autocast(weight);
  const Variable b = autocast(bias);
  return autograd::record("conv_transpose2d",
                          conv_transpose2d(x.value(), w.value(), b.value(), options), {x, w, b},
                          {x.value(), w.value()}, [options](const autograd::Context& context) {
                            return conv_transpose2d_backward(context, options);
                          });
}

}  // namespace lockstep
