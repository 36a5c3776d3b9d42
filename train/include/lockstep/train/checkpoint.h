#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "lockstep/nn/module.h"
#include "lockstep/tensor/error.h"
#include "lockstep/train/options.h"

namespace lockstep::train {

/// What a callback keeps in a checkpoint. No two callbacks may use the same name.
struct CallbackState {
  /// T is one of Value's types, and must be the one that was saved.
  template <typename T>
    requires requires(Value value) { value.emplace<T>(); }
  T get(const std::string& name, T if_absent = {}) const {
    const auto found = values.find(name);
    if (found == values.end()) return if_absent;
    if (const T* value = std::get_if<T>(&found->second)) return *value;
    throw Error("CallbackState: \"" + name + "\" was saved with another type");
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
