#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "lockstep/internal/attention_ops.h"

#include "cuda/kernels/any_array.cuh"
#include "cuda/kernels/launch.cuh"

/// What attention's kernels share. A block works on square tiles of one head, and each thread holds
/// 4 x 4 of a tile's elements. A sum takes its terms in turn, and only one thread adds to it.
namespace lockstep::cuda::attention_tiles {

constexpr int side_threads = 16;
constexpr int per_thread = 4;
constexpr int tile_side = side_threads * per_thread;
/// The terms of a product that are in shared memory together.
constexpr int slice_terms = side_threads;

using PerRow = std::array<float, per_thread>;
using Tile = std::array<std::array<float, per_thread>, per_thread>;

/// Where in the tile this thread's row i and its column j lie.
__device__ inline int tile_row(int i) {
  return static_cast<int>(threadIdx.y) + i * side_threads;
}

__device__ inline int tile_column(int j) {
  return static_cast<int>(threadIdx.x) + j * side_threads;
}

template <typename Visit>
__device__ void for_each_element(const Visit& visit) {
  for (int i = 0; i < per_thread; ++i) {
    for (int j = 0; j < per_thread; ++j) visit(i, j);
  }
}

/// It has zeros beyond its edges.
struct Matrix {
  __device__ bool has(int64_t row, int64_t column) const { return row < rows && column < columns; }

  __device__ float read(int64_t row, int64_t column) const {
    return has(row, column) ? array.read<float>(first + row * row_step + column * column_step) : 0;
  }

  __device__ void write(int64_t top, int64_t left, const Tile& tile) const {
    for_each_element([&](int i, int j) {
      const int64_t row = top + tile_row(i);
      const int64_t column = left + tile_column(j);
      if (has(row, column)) array.write(first + row * row_step + column * column_step, tile[i][j]);
    });
  }

  AnyArray array;
  int64_t first = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_step = 0;
  int64_t column_step = 0;
};

/// The matrices in a tensor's last two dimensions. Those of an undefined tensor are empty.
class Heads {
 public:
  Heads(const Tensor& tensor) : Heads(tensor, tensor.defined() ? AnyArray(tensor) : AnyArray()) {}

  static Heads to_write(Tensor& tensor) {
    return {tensor, tensor.defined() ? AnyArray::to_write(tensor) : AnyArray()};
  }

  __device__ Matrix operator[](int64_t head) const {
    Matrix matrix = first_;
    for (int dim = 0; dim < most_dims; ++dim) {
      if (sizes_[dim] == 1) continue;
      matrix.first += head % sizes_[dim] * strides_[dim];
      head /= sizes_[dim];
    }
    return matrix;
  }

 private:
  static constexpr int most_dims = Shape::max_size - 2;

  Heads(const Tensor& tensor, AnyArray array) {
    sizes_.fill(1);
    if (!tensor.defined()) return;
    const int rows = tensor.ndim() - 2;
    const Strides& strides = tensor.strides();
    first_ = {array, 0, tensor.size(-2), tensor.size(-1), strides[rows], strides[rows + 1]};
    for (int dim = 0; dim < rows; ++dim) {
      sizes_[dim] = tensor.size(rows - 1 - dim);
      strides_[dim] = strides[rows - 1 - dim];
    }
  }

  Matrix first_;
  std::array<int64_t, most_dims> sizes_{};  ///< From the fastest dimension on.
  std::array<int64_t, most_dims> strides_{};
};

struct Operands {
  explicit Operands(const internal::AttentionForward& pass)
      : query(pass.query),
        key(pass.key),
        value(pass.value),
        mask(pass.mask),
        is_causal(pass.is_causal),
        scale(pass.scale) {}

  Heads query;
  Heads key;
  Heads value;
  Heads mask;
  bool is_causal;
  float scale;
};

/// One head of the operands.
struct Head {
  __device__ Head(const Operands& all, int64_t head)
      : query(all.query[head]),
        key(all.key[head]),
        value(all.value[head]),
        mask(all.mask[head]),
        is_causal(all.is_causal),
        scale(all.scale) {}

  /// Minus infinity if the query cannot see the key, or there is no such key.
  __device__ float score(float product, int64_t query_index, int64_t key_index) const {
    if (key_index >= key.rows || (is_causal && key_index > query_index)) return -INFINITY;
    const float term = mask.read(query_index, key_index);
    if (mask.array.dtype == DType::uint8) return term != 0 ? product * scale : -INFINITY;
    return product * scale + term;
  }

  /// The keys that the tile of queries from `top` on can see.
  __device__ int64_t keys_seen_from(int64_t top) const {
    return is_causal && top + tile_side < key.rows ? top + tile_side : key.rows;
  }

  Matrix query;
  Matrix key;
  Matrix value;
  Matrix mask;
  bool is_causal;
  float scale;
};

/// The tile of a result that this block writes.
struct Place {
  int64_t head;
  int64_t top;
  int64_t left;
};

/// A block for each tile of `heads` matrices.
inline Grid grid_of_tiles(int64_t heads, int64_t rows, int64_t columns) {
  return {dim3(static_cast<unsigned>(heads * divide_up(rows, tile_side)),
               static_cast<unsigned>(divide_up(columns, tile_side))),
          dim3(side_threads, side_threads)};
}

__device__ inline Place place_among(int64_t rows) {
  const int64_t tiles = (rows + tile_side - 1) / tile_side;
  return {blockIdx.x / tiles, blockIdx.x % tiles * tile_side, int64_t{blockIdx.y} * tile_side};
}

/// The padding keeps a column's elements in different banks of shared memory.
template <int Rows, int Columns>
using Shared = std::array<std::array<float, Columns + 1>, Rows>;

/// The dot products of the rows of `a` from `top` on with the rows of `b` from `left` on. Every
/// thread of the block must call this, and the next.
__device__ inline Tile dots(const Matrix& a, int64_t top, const Matrix& b, int64_t left) {
  __shared__ Shared<tile_side, slice_terms> a_slice;
  __shared__ Shared<tile_side, slice_terms> b_slice;
  Tile sums{};
  for (int64_t start = 0; start < a.columns; start += slice_terms) {
    for (int i = 0; i < per_thread; ++i) {
      a_slice[tile_row(i)][threadIdx.x] = a.read(top + tile_row(i), start + threadIdx.x);
      b_slice[tile_row(i)][threadIdx.x] = b.read(left + tile_row(i), start + threadIdx.x);
    }
    __syncthreads();
    for (int term = 0; term < slice_terms; ++term) {
      for_each_element([&](int i, int j) {
        sums[i][j] = fmaf(a_slice[tile_row(i)][term], b_slice[tile_column(j)][term], sums[i][j]);
      });
    }
    __syncthreads();
  }
  return sums;
}

/// sums += weights x the tile of `b` whose corner is at `top` and `left`.
__device__ inline void add_product(Tile& sums, const Tile& weights, const Matrix& b, int64_t top,
                                   int64_t left) {
  __shared__ Shared<tile_side, tile_side> all_weights;
  __shared__ Shared<slice_terms, tile_side> b_slice;
  for_each_element([&](int i, int j) { all_weights[tile_row(i)][tile_column(j)] = weights[i][j]; });
  for (int start = 0; start < tile_side && top + start < b.rows; start += slice_terms) {
    for (int j = 0; j < per_thread; ++j) {
      b_slice[threadIdx.y][tile_column(j)] =
          b.read(top + start + threadIdx.y, left + tile_column(j));
    }
    __syncthreads();
    for (int term = 0; term < slice_terms; ++term) {
      for_each_element([&](int i, int j) {
        sums[i][j] =
            fmaf(all_weights[tile_row(i)][start + term], b_slice[term][tile_column(j)], sums[i][j]);
      });
    }
    __syncthreads();
  }
}

}  // namespace lockstep::cuda::attention_tiles
