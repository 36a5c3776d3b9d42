#include "lockstep/nn/loss.h"

#include "lockstep/autograd/function.h"
#include "lockstep/autograd/ops.h"
#include "lockstep/internal/training_ops.h"

namespace lockstep::nn {

Variable cross_entropy(const Variable& logits, const Tensor& labels,
                       const CrossEntropyOptions& options) {
  const auto rows = internal::cross_entropy_rows(logits.value(), labels, options.label_smoothing);
  Variable losses = autograd::record("cross_entropy", rows.losses, {logits}, {rows.grads},
                                     [](const autograd::Context& context) -> autograd::Gradients {
                                       return {context.saved(0) * context.grad().unsqueeze(1)};
                                     });
  if (options.reduction == Reduction::none) return losses;
  return options.reduction == Reduction::sum ? sum(losses) : mean(losses);
}

}  // namespace lockstep::nn
