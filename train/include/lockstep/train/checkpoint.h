#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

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
  std::string model_card{};             ///< See Data::model_card. Empty if the file has none.
  std::vector<std::string> notes{};     ///< What else the file holds, and was passed over.
  std::vector<std::string> warnings{};  ///< The same, where it may change the answers.
};

/// From a safetensors file, a checkpoint, the folder of a run, or a file that torch.save wrote.
/// "FILE:KEY" chooses one of a file's several models. The prefixes of PyTorch's DDP and
/// torch.compile are removed. Throws an InputError that names the file.
Weights read_weights(const std::filesystem::path& file_or_run);

/// Drops a wrapper's prefix that the model's own names lack, with the few tensors outside it.
/// Returns what was loaded, with notes and warnings on the rest. Throws an InputError that names
/// the file and the tensors that do not fit.
Weights load_weights(nn::Module& model, Weights weights,
                     const std::string& model_name = "the model");

}  // namespace lockstep::train

namespace lockstep::internal {

/// Takes off the wrappers that stand between these names and the weights' own. False, with nothing
/// changed, unless the weights have more than half of the names behind one prefix.
bool unwrap_weights(train::Weights& weights, const std::vector<std::string>& names);

/// The file that "FILE:KEY" names. Any other path comes back as it is.
std::filesystem::path file_of_weights(const std::filesystem::path& path);

}  // namespace lockstep::internal
