#include "loop/parameter_groups.h"

#include <algorithm>
#include <functional>

#include "lockstep/internal/check.h"
#include "lockstep/nn/embedding.h"
#include "lockstep/nn/layers.h"
#include "lockstep/nn/normalization.h"

namespace lockstep::train {
namespace {

using ParameterGroups = std::vector<nn::ParameterGroup>;

ParameterGroups groups_of_task(const Task& task, nn::Module& model, const Options& options) {
  ParameterGroups groups;
  if (task.parameter_groups) groups = task.parameter_groups(model, options);
  std::vector<Variable> rest = model.parameters();
  for (const nn::ParameterGroup& group : groups) {
    for (const Variable& taken : group.parameters) {
      const auto is_taken = [&](const Variable& parameter) { return parameter.is_same(taken); };
      internal::require(std::erase_if(rest, is_taken) > 0,
                        "Task: a parameter is in two groups, or is not the model's");
    }
  }
  if (!rest.empty()) groups.push_back({.parameters = rest});
  return groups;
}

/// Moves the `chosen` parameters out of each group, into a copy of it that `change` alters.
void split_off(ParameterGroups& groups, const std::vector<Variable>& chosen,
               const std::function<void(nn::ParameterGroup&)>& change) {
  const auto is_chosen = [&](const Variable& parameter) {
    return std::ranges::any_of(chosen, [&](auto& one) { return one.is_same(parameter); });
  };
  for (size_t i = 0, count = groups.size(); i < count; ++i) {
    nn::ParameterGroup copy = groups[i];
    std::erase_if(copy.parameters, std::not_fn(is_chosen));
    if (copy.parameters.empty()) continue;
    std::erase_if(groups[i].parameters, is_chosen);
    change(copy);
    groups.push_back(std::move(copy));
  }
}

template <typename... Layers>
std::vector<Variable> parameters_of_layers(nn::Module& model) {
  std::vector<Variable> found;
  model.for_each_module([&](const std::string& /*path*/, nn::Module& part) {
    if ((... || (dynamic_cast<Layers*>(&part) != nullptr)))
      std::ranges::copy(part.parameters(), std::back_inserter(found));
  });
  return found;
}

std::vector<Variable> biases_of(const nn::Module& model) {
  std::vector<Variable> found;
  for (const auto& [name, parameter] : model.named_parameters()) {
    if (name == "bias" || name.ends_with(".bias")) found.push_back(parameter);
  }
  return found;
}

/// The last layer is the last that the model registers with a matrix or filters.
std::vector<Variable> embeddings_and_last_layer(nn::Module& model) {
  std::vector<Variable> found = parameters_of_layers<nn::Embedding>(model);
  std::vector<Variable> matrices = model.parameters();
  std::erase_if(matrices, [](const Variable& parameter) { return parameter.value().ndim() < 2; });
  if (!matrices.empty()) found.push_back(matrices.back());
  return found;
}

}  // namespace

std::vector<Variable> parameters_of_norms(nn::Module& model) {
  return parameters_of_layers<nn::BatchNorm2d, nn::GroupNorm, nn::LayerNorm>(model);
}

ParameterGroups parameter_groups(const Task& task, nn::Module& model, const Options& options) {
  ParameterGroups groups = groups_of_task(task, model, options);
  // The first to give a parameter its decay wins: the task, then these flags in turn.
  const auto set_decay = [&](const char* flag, const std::vector<Variable>& chosen) {
    if (!options.is_set(flag)) return;
    split_off(groups, chosen, [&](nn::ParameterGroup& group) {
      if (!group.weight_decay) group.weight_decay = options.get<double>(flag);
    });
  };
  set_decay("bias-weight-decay", biases_of(model));
  set_decay("norm-weight-decay", parameters_of_norms(model));
  if (options.optimizer == "muon") {
    split_off(groups, embeddings_and_last_layer(model),
              [](auto& group) { group.muon = nn::MuonRule::sgd; });
  }
  return groups;
}

}  // namespace lockstep::train
