#pragma once

#include <array>
#include <cstring>

#include "cuda/kernels/columns.cuh"
#include "cuda/kernels/packs.cuh"

namespace lockstep::cuda {

/// The second stage of a sum down the columns, in the launch of the first. Each block leaves its
/// parts in memory and takes a ticket, and the last of those with the same x joins them all. Which
/// block that is changes no bit, because the grid alone orders the sum. No block waits for another.
template <typename Part>
class GridJoin {
 public:
  /// A grid with several blocks in y may have this many in x.
  static constexpr int most_blocks_in_x = 128;

  static Tensor new_workspace(const Grid& grid, Device device) {
    return Tensor::empty({grid.blocks.x, grid.blocks.y, grid.threads.x, sizeof(Quads)},
                         {DType::uint8, device});
  }

  explicit GridJoin(Tensor& workspace) : workspace_(mutable_address_of<Quad>(workspace)) {}

  /// Every thread must call it. It is true for one thread of each column, whose `part` is then the
  /// column's whole.
  __device__ bool operator()(Part& part) const {
    part = join_in_block(part);
    if (gridDim.y == 1) return threadIdx.y == 0;
    if (threadIdx.y == 0) write(blockIdx.y, part);
    if (!is_last_block()) return false;

    part = {};
    for (unsigned block = threadIdx.y; block < gridDim.y; block += blockDim.y)
      part.add(read(block));
    part = join_in_block(part);
    return threadIdx.y == 0;
  }

 private:
  using Quad = Pack<float, 4>;
  static constexpr int quads = divide_up(sizeof(Part), sizeof(Quad));
  using Quads = std::array<Quad, quads>;

  /// The first fence publishes this block's writes before its ticket, and the second keeps its
  /// reads behind the ticket. The barriers extend both to the block's other threads.
  __device__ static bool is_last_block() {
    // They start at zero, and the last block's increment wraps around to it. Launches can share
    // them because they all run on the one compute stream.
    static std::array<unsigned, most_blocks_in_x> tickets;
    __shared__ bool is_last;
    __syncthreads();
    if (threadIdx.x == 0 && threadIdx.y == 0) {
      __threadfence();
      is_last = atomicInc(&tickets[blockIdx.x], gridDim.y - 1) == gridDim.y - 1;
      __threadfence();
    }
    __syncthreads();
    return is_last;
  }

  /// Parts are interleaved, so that neighbouring threads reach neighbouring memory.
  __device__ Quad& quad_of(unsigned block, int quad) const {
    const int64_t line = (int64_t{blockIdx.x} * gridDim.y + block) * quads + quad;
    return workspace_[line * blockDim.x + threadIdx.x];
  }

  __device__ void write(unsigned block, const Part& part) const {
    Quads all{};
    memcpy(all.data(), &part, sizeof part);
    for (int i = 0; i < quads; ++i) quad_of(block, i) = all[i];
  }

  __device__ Part read(unsigned block) const {
    Quads all;
    for (int i = 0; i < quads; ++i) all[i] = quad_of(block, i);
    Part part;
    memcpy(&part, all.data(), sizeof part);
    return part;
  }

  Quad* workspace_;
};

}  // namespace lockstep::cuda
