#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "cuda/kernels/launch.cuh"

/// Kernels that go down the columns of a row-major matrix. Threads that are neighbours in x take
/// neighbouring columns, and the threads and blocks in y share out the rows. The shape alone
/// decides who takes what, and so the order of every sum.
namespace lockstep::cuda {

struct ColumnLimits {
  int64_t columns_per_block = 32;
  int64_t rows_per_thread = 8;  ///< Exceeded only when the blocks in y run out.
  int64_t blocks_in_y = 1;
};

inline Grid grid_over(int64_t rows, int64_t columns, const ColumnLimits& limits) {
  const auto threads_for = [](int64_t count, int64_t most) {
    return std::bit_ceil(static_cast<unsigned>(std::min(count, most)));
  };
  const unsigned across = threads_for(columns, limits.columns_per_block);
  const unsigned down = threads_for(rows, block_threads / across);
  const int64_t blocks_down =
      std::min(divide_up(rows, down * limits.rows_per_thread), limits.blocks_in_y);
  return {
      dim3(static_cast<unsigned>(divide_up(columns, across)), static_cast<unsigned>(blocks_down)),
      dim3(across, down)};
}

__device__ inline int64_t first_row() {
  return int64_t{blockIdx.y} * blockDim.y + threadIdx.y;
}

__device__ inline int64_t row_step() {
  return int64_t{gridDim.y} * blockDim.y;
}

/// Joins, by Part::add() in a tree, the parts of this block's threads that are a multiple of
/// `across` apart, a power of two. Every thread must call it, and gets its column's result.
template <typename Part>
__device__ Part join_in_block(const Part& own, unsigned across = blockDim.x) {
  // Without the padding, large parts would all start in the same bank of shared memory.
  struct Slot {
    Part part;
    float padding;
  };
  __shared__ std::array<Slot, block_threads> slots;
  const unsigned self = threadIdx.y * blockDim.x + threadIdx.x;
  slots[self].part = own;
  __syncthreads();
  for (unsigned half = blockDim.x * blockDim.y / 2; half >= across; half /= 2) {
    if (self < half) slots[self].part.add(slots[self + half].part);
    __syncthreads();
  }
  const Part whole = slots[self & (across - 1)].part;
  __syncthreads();  // Before another call overwrites it.
  return whole;
}

}  // namespace lockstep::cuda
