#include "lockstep/autograd/function.h"
#include "lockstep/autograd/indexing.h"
#include "lockstep/internal/indexing_ops.h"

namespace lockstep {

Variable pad(const Variable& x, const std::vector<int64_t>& widths, const PadOptions& options) {
  return autograd::record(
      "pad", pad(x.value(), widths, options), {x}, {},
      [widths, mode = options.mode](const autograd::Context& context) -> autograd::Gradients {
        return {internal::pad_backward(context.grad(), widths, mode)};
      });
}

}  // namespace lockstep
