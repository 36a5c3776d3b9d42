#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/packs.cuh"

/// One launch over many tensors. The table of them travels as the kernel's argument, so nothing is
/// allocated or copied for it, and each block finds its stretch of one tensor there.
namespace lockstep::cuda {

constexpr int64_t elements_per_block = 4096;

/// An `Entry` has the addresses for one tensor, its `count` of elements, and whether it
/// `is_aligned` for four of them at a time.
template <typename Entry>
struct TensorTable {
  /// Enough for ResNet101, and well within the 32 KiB that arguments may take. Before CUDA 12.1
  /// they may take 4 KiB.
  static constexpr int capacity = CUDART_VERSION >= 12010 ? 320 : 64;

  /// Calls visit(entry, index of the first element, WidthOf<count>) for this thread's share.
  template <typename Visit>
  __device__ void for_each_pack(const Visit& visit) const {
    int low = 0;
    for (int high = size; high - low > 1;) {
      const int middle = (low + high) / 2;
      const bool is_ahead = first_blocks[middle] > blockIdx.x;
      high = is_ahead ? middle : high;
      low = is_ahead ? low : middle;
    }
    const Entry entry = entries[low];
    const int64_t begin = (blockIdx.x - first_blocks[low]) * elements_per_block;
    const int64_t end = std::min(begin + elements_per_block, entry.count);
    const int64_t packed_end = entry.is_aligned ? end / 4 * 4 : begin;
    for (int64_t i = begin + int64_t{4} * threadIdx.x; i < packed_end;
         i += int64_t{4} * block_threads)
      visit(entry, i, WidthOf<4>());
    for (int64_t i = packed_end + threadIdx.x; i < end; i += block_threads)
      visit(entry, i, WidthOf<1>());
  }

  int size = 0;
  std::array<unsigned, capacity> first_blocks{};
  std::array<Entry, capacity> entries{};
};

/// Launches kernel(table, arguments...) once, or more often if the entries overflow a table.
template <typename Entry, typename... Parameters, typename... Arguments>
void launch_over(const Stream& stream, const std::vector<Entry>& entries,
                 void (*kernel)(TensorTable<Entry>, Parameters...), const Arguments&... arguments) {
  for (auto entry = entries.begin(); entry != entries.end();) {
    TensorTable<Entry> table;
    unsigned blocks = 0;
    for (; entry != entries.end() && table.size < TensorTable<Entry>::capacity; ++entry) {
      table.first_blocks[table.size] = blocks;
      table.entries[table.size++] = *entry;
      blocks +=
          static_cast<unsigned>(std::max<int64_t>(divide_up(entry->count, elements_per_block), 1));
    }
    launch(stream, {dim3(blocks), dim3(block_threads)}, kernel, table, arguments...);
  }
}

}  // namespace lockstep::cuda
