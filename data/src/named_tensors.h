#pragma once

#include <map>
#include <string>

#include "lockstep/internal/escape.h"
#include "lockstep/tensor/tensor.h"

// How errors speak of the named tensors of a sample or a batch.

namespace lockstep::data {

inline std::string quote_name(const std::string& name) {
  return fmt::format("'{}'", internal::escape_controls(name));
}

/// "'mask', 'tokens'", or "no named tensors".
inline std::string describe_names(const std::map<std::string, Tensor>& tensors) {
  std::string text;
  for (const auto& [name, tensor] : tensors) text += (text.empty() ? "" : ", ") + quote_name(name);
  return text.empty() ? "no named tensors" : text;
}

}  // namespace lockstep::data
