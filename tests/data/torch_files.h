#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/tensor/safetensors.h"

#include "data/fixtures.h"

namespace lockstep::testing {

/// Each gives the instructions of a pickle that leave one value on the stack.
namespace py {

using Values = std::vector<std::string>;

inline const std::string none = "N";
std::string integer(int64_t value);
std::string text(const std::string& value);
std::string tuple(const Values& items);
std::string dict(const NamedFiles& items);
std::string ordered_dict(const NamedFiles& items);
std::string global(const std::string& module, const std::string& name);
std::string call(const std::string& module, const std::string& name, const Values& arguments);
std::string object(const std::string& module, const std::string& name, const std::string& state);
/// As one from a GPU is saved. `part` is the old format's sixth item.
std::string storage(const std::string& type, const std::string& key, int64_t count,
                    const std::string& part = "");
std::string tensor(const std::string& storage, const Shape& shape, const Strides& strides,
                   int64_t offset = 0);

}  // namespace py

struct TorchStorageBytes {
  std::string key;
  int64_t count;
  std::string bytes;
};
using TorchStorages = std::vector<TorchStorageBytes>;

template <typename T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

/// `options` are libarchive's.
std::string zip(const NamedFiles& files, const std::string& options = "compression=store");
/// The files in torch.save's zip archive.
NamedFiles torch_records(const std::string& value, const TorchStorages& storages);
/// Its format before PyTorch 1.6.
std::string torch_stream(const std::string& value, const TorchStorages& storages);
/// Adds the tensors to `storages`, as float32.
std::string pickle_state_dict(const StateDict& tensors, TorchStorages& storages);

/// By PyTorch 2.16, in the old format with protocol 4: {"state_dict": {"t": Parameter(arange(6.)
/// .reshape(2, 3).t()), "h": tensor([1.5, -2]).bfloat16()}, "args": Namespace(tags={1})}.
std::string_view saved_by_pytorch();

}  // namespace lockstep::testing
