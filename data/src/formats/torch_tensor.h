#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "lockstep/tensor/tensor.h"

#include "formats/pickle.h"

/// In a pickle by torch.save, a tensor is a call that would make a view of a storage, and the
/// storage is a reference to bytes elsewhere in the file.
namespace lockstep::data {

struct TorchType {
  enum class Read { never, as_it_is, from_double, from_signed, from_unsigned };

  std::string_view name;
  std::string_view storage_class;
  size_t size;
  Read read = Read::never;
  DType becomes = DType::float32;
};

struct TorchStorage {
  std::string_view key;
  const TorchType* type;
  int64_t first = 0;  ///< Before PyTorch 0.4, a storage could be a part of another.
};

struct TorchTensor {
  TorchStorage storage;
  const TorchType* type;  ///< The storage's, unless that is one of plain bytes.
  int64_t offset = 0;
  Shape shape{};
  Strides strides{};
  int64_t reach = 0;   ///< How many elements the storage must have.
  uint64_t bytes = 0;  ///< Of a contiguous copy.
};

/// Nothing if the value is something else, or its type is unknown.
std::optional<TorchStorage> as_torch_storage(const PickleValue& value);

/// A Parameter is one too, and so are those that as_torch_tensor() refuses.
bool is_torch_tensor(const PickleValue& value);
/// Whether it is a tensor of floats that is not a scalar, as a model has at least one of.
bool may_be_parameter(const PickleValue& value);
/// Throws an InputError that starts with `name` if it is malformed, or not a plain tensor.
TorchTensor as_torch_tensor(const PickleValue& value, const std::string& name);

/// The elements in a storage's bytes, as a vector of `type.becomes`.
Tensor decode_torch_storage(std::string_view bytes, const TorchType& type, bool is_big_endian);

}  // namespace lockstep::data
