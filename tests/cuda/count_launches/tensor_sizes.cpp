// A kernel gets bare addresses, and an allocation may hold many tensors. So the linker's --wrap
// sends the backend's requests for an address through here, where the tensor's size is known.

#include "tensor_sizes.h"

#include <cstring>
#include <map>
#include <set>

#include "lockstep/tensor/tensor.h"

namespace lockstep::testing {
namespace {

/// Of the last tensor that began at each address.
thread_local std::map<const void*, int64_t> bytes_by_address;

void note_size(const Tensor& tensor, const void* address) {
  if (tensor.device() == Device::cpu()) return;
  auto bytes = static_cast<int64_t>(size_of(tensor.dtype()));
  for (int dim = 0; dim < tensor.ndim(); ++dim) {
    const bool is_broadcast = tensor.strides()[dim] == 0;
    if (!is_broadcast) bytes *= tensor.size(dim);
  }
  bytes_by_address[address] = bytes;
}

}  // namespace

const std::byte* real_bytes(const Tensor& tensor) asm("__real_" TENSOR_BYTES_SYMBOL);
std::byte* real_mutable_bytes(Tensor& tensor) asm("__real_" TENSOR_MUTABLE_BYTES_SYMBOL);
// NOLINTBEGIN(misc-use-internal-linkage): the linker calls them.
const std::byte* wrapped_bytes(const Tensor& tensor) asm("__wrap_" TENSOR_BYTES_SYMBOL);
std::byte* wrapped_mutable_bytes(Tensor& tensor) asm("__wrap_" TENSOR_MUTABLE_BYTES_SYMBOL);

const std::byte* wrapped_bytes(const Tensor& tensor) {
  const std::byte* address = real_bytes(tensor);
  note_size(tensor, address);
  return address;
}

std::byte* wrapped_mutable_bytes(Tensor& tensor) {
  std::byte* address = real_mutable_bytes(tensor);
  note_size(tensor, address);
  return address;
}
// NOLINTEND(misc-use-internal-linkage)

int64_t tensor_bytes_in(std::span<const std::byte> arguments) {
  std::set<const void*> seen;
  int64_t total = 0;
  for (size_t at = 0; at + sizeof(void*) <= arguments.size(); at += sizeof(void*)) {
    const void* word = nullptr;
    std::memcpy(static_cast<void*>(&word), &arguments[at], sizeof word);
    const auto found = bytes_by_address.find(word);
    if (found != bytes_by_address.end() && seen.insert(word).second) total += found->second;
  }
  return total;
}

}  // namespace lockstep::testing
