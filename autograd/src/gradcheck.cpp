#include "lockstep/autograd/gradcheck.h"

#include <cmath>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/random.h"

namespace lockstep::autograd {

using lockstep::internal::require;

GradcheckResult gradcheck(const std::function<Variable(const std::vector<Variable>&)>& function,
                          const std::vector<Tensor>& inputs, const GradcheckOptions& options) {
  require(options.step > 0, "gradcheck: the step must be positive, but is {}", options.step);
  std::vector<Variable> variables;
  for (const Tensor& input : inputs) {
    require(input.dtype() == DType::float32 || !is_floating(input.dtype()),
            "gradcheck: {} is too coarse for differences; use float32", input.dtype());
    variables.emplace_back(input.contiguous().clone())
        .set_requires_grad(is_floating(input.dtype()));
  }

  // Random weights make one number of the result, in which errors do not cancel.
  const Variable result = function(variables);
  Rng rng;
  const Tensor weights = randn(result.shape(), rng, {.device = result.value().device()});
  if (result.requires_grad()) result.backward({.gradient = weights});

  const NoGrad no_grad;
  const std::vector<float> weight_values = weights.to_vector();
  const auto weighted_result_at = [&](Tensor element, float value) {
    element.fill(value);
    const std::vector<float> values = function(variables).value().to_vector();
    double total = 0;
    for (size_t i = 0; i < values.size(); ++i) total += double{values[i]} * weight_values[i];
    return total;
  };

  for (size_t input = 0; input < variables.size(); ++input) {
    const Variable& variable = variables[input];
    if (!variable.requires_grad()) continue;
    const Tensor grad = variable.grad();
    const std::vector<float> claimed =
        grad.defined() ? grad.to_vector() : std::vector<float>(variable.shape().numel());
    for (int64_t i = 0; i < std::ssize(claimed); ++i) {
      Tensor element = variable.value().flatten().select(0, i);
      const auto original = element.item<float>();
      const auto above = static_cast<float>(original + options.step);
      const auto below = static_cast<float>(original - options.step);
      const double rise = weighted_result_at(element, above) - weighted_result_at(element, below);
      element.fill(original);

      const double measured = rise / (above - below);
      const double allowed =
          options.absolute_tolerance + options.relative_tolerance * std::abs(measured);
      if (std::abs(claimed[i] - measured) <= allowed) continue;
      return {false, fmt::format("input {}, element {}: backward gives {:.6g}, but differences "
                                 "give {:.6g}",
                                 input, i, claimed[i], measured)};
    }
  }
  return {};
}

}  // namespace lockstep::autograd
