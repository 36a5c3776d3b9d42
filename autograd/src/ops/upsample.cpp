#include "lockstep/autograd/function.h"
#include "lockstep/autograd/image_ops.h"
#include "lockstep/internal/gradient_ops.h"

namespace lockstep {

Variable upsample_nearest(const Variable& input, Size2d scale_factor) {
  const Tensor result = upsample_nearest(input.value(), scale_factor);
  return autograd::record(
      "upsample_nearest", result, {input}, {},
      [shape = input.shape(),
       scale_factor](const autograd::Context& context) -> autograd::Gradients {
        return {internal::upsample_nearest_backward(context.grad(), shape, scale_factor)};
      });
}

}  // namespace lockstep
