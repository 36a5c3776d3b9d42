#pragma once

#include <iosfwd>
#include <string>
#include <string_view>

#include "lockstep/tensor/safetensors.h"

/// The files that torch.save writes. The data module implements this, beside its pickle reader.
namespace lockstep::internal {

struct TorchWeights {
  StateDict tensors{};       ///< Each is contiguous, and has a storage of its own.
  std::string key{};         ///< Where they were, such as "ema.state_dict". Empty at the top.
  std::string other_keys{};  ///< The file's other state dicts, as a list for a message.
};

/// By the first 512 bytes.
bool starts_torch_file(std::string_view start);

/// The state dict under `key` if there is one, and else the only or the conventional one. Nothing
/// in the file is run. Throws an InputError that starts with `name`.
TorchWeights read_torch_file(std::istream& file, const std::string& name,
                             const std::string& key = "");

}  // namespace lockstep::internal
