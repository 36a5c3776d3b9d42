#include "probe_model.h"

#include <algorithm>

#include "lockstep/autograd/function.h"

namespace grader {

ProbeModel::ProbeModel(uint64_t seed) {
  Rng rng(seed);
  add_parameter("conv_weight", randn({4, 3, 2, 2}, rng, {.layout = Layout::channels_last}));
  add_parameter("conv_bias", randn({4}, rng));
  add_parameter("frozen", randn({5}, rng)).set_requires_grad(false);
  add_parameter("hidden_weight", randn({31, 7}, rng));
  add_parameter("hidden_bias", randn({31}, rng));
  add_parameter("scale", randn({}, rng));
  add_parameter("head_weight", randn({3, 31}, rng));
  add_parameter("head_bias", randn({3}, rng));
  add_buffer("running_mean", randn({6}, rng));
}

std::vector<nn::NamedVariable> ProbeModel::trainable() const {
  std::vector<nn::NamedVariable> found = named_parameters();
  std::erase_if(found, [](const auto& parameter) { return !parameter.variable.requires_grad(); });
  return found;
}

std::string ProbeModel::name_of(const Variable& parameter) const {
  for (const auto& [name, variable] : named_parameters()) {
    if (variable.is_same(parameter)) return name;
  }
  return "(not a parameter of the model)";
}

Tensor ProbeModel::gradient(const nn::NamedVariable& parameter, int rank, int step, Usage usage) {
  const bool is_unused =
      parameter.name == "scale" || (parameter.name == "hidden_weight" && rank % 2 == 1);
  if (usage == Usage::not_all && step > 0 && is_unused) return {};
  // No two parameters have the same number of elements.
  Rng rng = Rng(parameter.variable.value().numel()).fork(rank).fork(step);
  return randn(parameter.variable.shape(), rng);
}

void ProbeModel::backward(int rank, int step, Usage usage,
                          const std::function<void(const std::string&)>& before_layer) const {
  std::vector<nn::NamedVariable> layers = trainable();
  if (usage == Usage::in_other_order && rank % 2 == 1) std::ranges::reverse(layers);
  Variable loss = Tensor::zeros({});
  for (const nn::NamedVariable& layer : layers) {
    const Tensor chosen = gradient(layer, rank, step, usage);
    if (!chosen.defined()) continue;
    loss = autograd::record(layer.name, Tensor::zeros({}), {loss, layer.variable}, {},
                            [&, chosen](const autograd::Context& context) -> autograd::Gradients {
                              if (before_layer) before_layer(layer.name);
                              return {context.grad(), chosen};
                            });
  }
  loss.backward();
}

void ProbeModel::zero_grad() const {
  for (Variable& parameter : parameters()) parameter.zero_grad();
}

}  // namespace grader
