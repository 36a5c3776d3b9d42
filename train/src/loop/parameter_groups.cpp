#include "loop/parameter_groups.h"

#include "lockstep/internal/check.h"

namespace lockstep::train {

std::vector<nn::ParameterGroup> parameter_groups(const Task& task, nn::Module& model,
                                                 const Options& options, const Plan& plan) {
  std::vector<nn::ParameterGroup> groups;
  if (task.parameter_groups) groups = task.parameter_groups(model, options, plan);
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

}  // namespace lockstep::train
