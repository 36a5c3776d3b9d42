#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "lockstep/tensor/tensor.h"

namespace lockstep {

/// Tensors by name.
using StateDict = std::map<std::string, Tensor>;

/// The contents of a file in the safetensors format.
struct Safetensors {
  StateDict tensors{};
  std::map<std::string, std::string> metadata{};
};

/// The bytes of the file. Equal contents give equal bytes, whatever the tensors' layouts.
std::string encode_safetensors(const Safetensors& contents);

/// Its inverse. Throws an InputError that says what is wrong with the bytes.
Safetensors decode_safetensors(std::string_view bytes);

/// The file appears whole or not at all.
void save_safetensors(const std::filesystem::path& path, const Safetensors& contents);

/// Loads to the CPU. Throws an InputError that names the file and what is wrong with it.
Safetensors load_safetensors(const std::filesystem::path& path);

}  // namespace lockstep
