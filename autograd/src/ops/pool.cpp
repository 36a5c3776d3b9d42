#include "lockstep/autograd/function.h"
#include "lockstep/autograd/image_ops.h"
#include "lockstep/internal/gradient_ops.h"
#include "lockstep/internal/layer_log.h"

namespace lockstep {

using autograd::Context;
using autograd::Gradients;
using autograd::record;

Variable max_pool2d(const Variable& input, const Pool2dOptions& options) {
  const auto [values, positions] = internal::max_pool2d_with_positions(input.value(), options);
  internal::log_layer({internal::LayerCall::Type::max_pool,
                       input.shape(),
                       input.requires_grad(),
                       input.size(1),
                       options.kernel,
                       {options.stride.value_or(options.kernel), options.padding}});
  return record(
      "max_pool2d", values, {input}, {positions},
      [shape = input.shape(), options](const Context& context) -> Gradients {
        return {internal::max_pool2d_backward(context.grad(), context.saved(0), shape, options)};
      });
}

Variable avg_pool2d(const Variable& input, const Pool2dOptions& options) {
  return record("avg_pool2d", avg_pool2d(input.value(), options), {input}, {},
                [shape = input.shape(), options](const Context& context) -> Gradients {
                  return {internal::avg_pool2d_backward(context.grad(), shape, options)};
                });
}

Variable adaptive_avg_pool2d(const Variable& input, Size2d output_size) {
  const Tensor result = adaptive_avg_pool2d(input.value(), output_size);
  internal::log_layer({internal::LayerCall::Type::adaptive_avg_pool, input.shape(),
                       input.requires_grad(), input.size(1), output_size});
  return record("adaptive_avg_pool2d", result, {input}, {},
                [shape = input.shape()](const Context& context) -> Gradients {
                  return {internal::adaptive_avg_pool2d_backward(context.grad(), shape)};
                });
}

}  // namespace lockstep
