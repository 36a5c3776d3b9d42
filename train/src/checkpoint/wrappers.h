#pragma once

#include <string>

#include "lockstep/train/checkpoint.h"

/// In PyTorch, a module that holds a model puts a name of its own in front of the model's names.
namespace lockstep::train {

/// Takes off the prefixes of DDP, torch.compile and AveragedModel that all names share.
void drop_shared_wrappers(StateDict& tensors);

/// Keeps the tensors whose names start with `name` and a dot, without those. Throws an InputError
/// if there are none.
void keep_submodule(Weights& weights, const std::string& name);

}  // namespace lockstep::train
