#include <array>
#include <utility>

#include "lockstep/internal/cuda/tree_reduce.h"

#include "cuda/kernels/any_array.cuh"
#include "cuda/kernels/launch.cuh"

namespace lockstep::cuda {
namespace {

using internal::Combine;
using internal::Merge;

/// As many merges as one launch takes. Only the last launch has a result.
struct MergeTable {
  static constexpr int capacity = 64;

  int size = 0;
  std::array<Merge, capacity> merges{};
  const std::byte* root = nullptr;
  std::byte* result = nullptr;
};

template <typename Value>
__device__ Value combined(Combine combine, Value a, Value b) {
  if (combine == Combine::add) return static_cast<Value>(static_cast<Wrapping<Value>>(a) + b);
  return combine == Combine::max ? larger(a, b) : smaller(a, b);
}

template <typename Value>
__global__ void merge_terms(MergeTable table, DType dtype, int64_t count, Combine combine,
                            int divisor) {
  const int64_t element = thread_number();
  if (element >= count) return;
  const auto read = [&](const std::byte* array) {
    return AnyArray(const_cast<std::byte*>(array), dtype).template read<Value>(element);
  };
  for (int i = 0; i < table.size; ++i) {
    const Merge merge = table.merges[i];
    AnyArray(merge.into, dtype)
        .write(element, combined(combine, read(merge.into), read(merge.from)));
  }
  if (table.result == nullptr) return;
  AnyArray(table.result, dtype).write(element, read(table.root) / static_cast<Value>(divisor));
}

}  // namespace

void tree_reduce(const Stream& stream, const internal::Reduction& reduction) {
  if (reduction.count == 0) return;
  const auto run = [&](const MergeTable& table) {
    launch(stream, line_of(reduction.count),
           is_floating(reduction.dtype) ? &merge_terms<float> : &merge_terms<int64_t>, table,
           reduction.dtype, reduction.count, reduction.combine, reduction.divisor);
  };
  MergeTable table;
  for (const Merge& merge : reduction.merges) {
    if (table.size == MergeTable::capacity) run(std::exchange(table, {}));
    table.merges[table.size++] = merge;
  }
  table.root = reduction.root;
  table.result = reduction.result;
  run(table);
}

}  // namespace lockstep::cuda
