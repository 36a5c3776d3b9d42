#pragma once

#include <cmath>

#include "cuda/cuda_backend.h"
#include "cuda/kernels/grid_join.cuh"
#include "cuda/memory.h"

/// What the kernels of batch norm share. A batch is a matrix with a row for each pixel and a column
/// for each pack of `Width` channels. A thread keeps to one column, whose constants stay in its
/// registers. The ReLU's mask has a byte for each pack, with a bit for each channel.
namespace lockstep::cuda {

/// A pass that follows a sum goes backwards, and so starts with the rows that are still in cache.
enum class RowOrder { forwards, backwards };

/// A thread loads `Ahead` rows before it uses the first, to hide the latency of memory. What a
/// block loads in this way is a tile.
template <int Ahead>
struct BatchTiles {
  BatchTiles(const Tensor& batch, int width)
      : rows(batch.numel() / batch.size(1)), columns(batch.size(1) / width) {}

  /// About two blocks for each multiprocessor of a large GPU. That is a constant, so the bits do
  /// not depend on the GPU. Narrow blocks spread the second stage over several multiprocessors.
  Grid grid_to_sum(int width) const {
    const int packs_across = columns <= 16 ? 4 : 8;
    return grid(width == 1 ? 32 : packs_across, 256);
  }

  Grid grid_to_map() const { return grid(32, 1024); }

  /// Going forwards.
  __device__ int64_t first_own_row() const {
    return int64_t{blockIdx.y} * Ahead * blockDim.y + threadIdx.y;
  }

  /// Calls use(index, fetch(index)) with the index of each of this thread's packs.
  template <typename Fetch, typename Use>
  __device__ void for_each_pack(RowOrder order, const Fetch& fetch, const Use& use) const {
    const int64_t end = rows * columns;
    const int64_t step = blockDim.y * columns;
    const int64_t own = threadIdx.y * columns + thread_number();
    const int64_t tiles = divide_up(rows, int64_t{Ahead} * blockDim.y);
    for (int64_t turn = blockIdx.y; turn < tiles; turn += gridDim.y) {
      const int64_t tile = order == RowOrder::forwards ? turn : tiles - 1 - turn;
      const int64_t first = tile * Ahead * step + own;
      if (first + (Ahead - 1) * step < end) {
        std::array<decltype(fetch(first)), Ahead> fetched;
#pragma unroll
        for (int i = 0; i < Ahead; ++i) fetched[i] = fetch(first + i * step);
#pragma unroll
        for (int i = 0; i < Ahead; ++i) use(first + i * step, fetched[i]);
      } else {
#pragma unroll 1
        for (int64_t at = first; at < end; at += step) use(at, fetch(at));
      }
    }
  }

  int64_t rows;
  int64_t columns;

 private:
  Grid grid(int64_t columns_per_block, int64_t most_blocks) const {
    const int64_t blocks_in_y = most_blocks / divide_up(columns, columns_per_block);
    return grid_over(std::max<int64_t>(rows, 1), columns,
                     {columns_per_block, Ahead, std::max<int64_t>(blocks_in_y, 1)});
  }
};

/// A value for each channel, where `width` of them can be read at a time.
inline Tensor aligned_for(int width, const Tensor& values) {
  return width == 1 ? values : aligned(values);
}

inline Normalization aligned_for(int width, const Normalization& given) {
  return {{aligned_for(width, given.moments.mean), aligned_for(width, given.moments.variance)},
          aligned_for(width, given.weight),
          aligned_for(width, given.bias),
          given.epsilon};
}

struct NormalizationArrays {
  explicit NormalizationArrays(const Normalization& normalization)
      : mean(address_of<float>(normalization.moments.mean)),
        variance(address_of<float>(normalization.moments.variance)),
        weight(address_of<float>(normalization.weight)),
        bias(address_of<float>(normalization.bias)),
        epsilon(static_cast<float>(normalization.epsilon)) {}

  template <int Width>
  __device__ Floats<Width> inverse_deviations(int64_t channel) const {
    Floats<Width> values = load<Width>(variance + channel);
    for (float& value : values) value = 1 / sqrtf(value + epsilon);
    return values;
  }

  const float* mean;
  const float* variance;
  const float* weight;
  const float* bias;
  float epsilon;
};

}  // namespace lockstep::cuda
