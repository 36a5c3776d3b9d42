#pragma once

#include <vector>

#include "lockstep/train/task.h"

namespace lockstep::train {

std::vector<Variable> parameters_of_norms(nn::Module& model);

/// All the model's parameters: the task's groups and the rest, split further as the flags ask.
std::vector<nn::ParameterGroup> parameter_groups(const Task& task, nn::Module& model,
                                                 const Options& options);

}  // namespace lockstep::train
