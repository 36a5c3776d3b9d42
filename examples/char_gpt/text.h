#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>

#include <lockstep/data/dataset.h>

namespace char_gpt {

using namespace lockstep;

/// The bytes of a file, as uint8. Every rank holds them all in memory.
inline Tensor read_text(const std::string& path) {
  constexpr uintmax_t most_bytes = 1 << 30;
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) throw InputError("cannot read " + path + " as a text file: " + error.message());
  if (size > most_bytes) throw InputError(path + " is larger than 1 GiB; train on a part of it");

  Tensor text = Tensor::empty({static_cast<int64_t>(size)}, {.dtype = DType::uint8});
  std::ifstream file(path, std::ios::binary);
  if (!file.read(reinterpret_cast<char*>(text.mutable_data<uint8_t>()), text.numel())) {
    throw InputError("cannot read " + path);
  }
  return text;
}

/// Each sample is `context` bytes and the one after them, and starts `stride` bytes after the last.
/// They are views, so overlap costs no memory.
inline data::TensorDictDataset windows(const Tensor& text, int64_t context, int64_t stride) {
  const int64_t count = (text.numel() - context - 1) / stride + 1;
  return data::TensorDictDataset({{"window", text.as_strided({count, context + 1}, {stride, 1})}});
}

}  // namespace char_gpt
