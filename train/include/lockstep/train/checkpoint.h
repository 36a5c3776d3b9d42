#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "lockstep/nn/module.h"
#include "lockstep/train/options.h"

namespace lockstep::train {

/// What a callback keeps in a checkpoint. No two callbacks may use the same name.
struct CallbackState {
  /// `otherwise` if there is no such value of this type, which is one of Value's.
  template <typename T>
  T get(const std::string& name, T otherwise = {}) const {
    const auto found = values.find(name);
    const T* value = found == values.end() ? nullptr : std::get_if<T>(&found->second);
    return value == nullptr ? otherwise : *value;
  }

  std::map<std::string, Value> values{};  ///< Strings must be UTF-8.
  StateDict tensors{};
};

struct Weights {
  std::string source{};  ///< The file, for messages.
  StateDict tensors{};
  std::string model_card{};  ///< See Data::model_card. Empty if the file has none.
};

/// From a safetensors file, a checkpoint, or the folder of a run. The prefixes of PyTorch's DDP and
/// torch.compile are removed. Throws an InputError that names the file.
Weights read_weights(const std::filesystem::path& file_or_run);

/// Throws an InputError that names the file and the tensors that do not fit.
void load_weights(nn::Module& model, Weights weights, const std::string& model_name = "the model");

}  // namespace lockstep::train
