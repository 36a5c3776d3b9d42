#include <array>

#include "cpu/simd/declarations.h"
#include "cpu/simd/vec.h"

namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

// A tile of the result stays in registers: three quarters of them.
constexpr int tile_rows = 6;
constexpr int tile_vectors = vector_registers / 8;
constexpr int64_t tile_columns = int64_t{tile_vectors} * lanes;

/// As many rows of b as stay in the first-level cache while all of a passes by.
constexpr int64_t block_depth = 128;

template <int RowCount, int VectorCount>
void multiply_tile(const Gemm& tile) {
  std::array<std::array<Vec, VectorCount>, RowCount> sums;
#pragma GCC unroll 8
  for (int64_t row = 0; row < RowCount; ++row) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < VectorCount; ++v) {
      sums[row][v] = tile.accumulate ? load(tile.c.first + row * tile.c.step + v * lanes) : Vec{};
    }
  }
  const float* a = tile.a.first;
  const float* b = tile.b.first;
  for (int64_t left = tile.depth; left > 0; --left, a += tile.a_depth_step, b += tile.b.step) {
#pragma GCC unroll 8
    for (int64_t row = 0; row < RowCount; ++row) {
#pragma GCC unroll 4
      for (int64_t v = 0; v < VectorCount; ++v) {
        sums[row][v] += a[row * tile.a.step] * load(b + v * lanes);
      }
    }
  }
  const Rows<float> c = tile.c;
#pragma GCC unroll 8
  for (int64_t row = 0; row < RowCount; ++row) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < VectorCount; ++v)
      store(c.first + row * c.step + v * lanes, sums[row][v]);
  }
}

/// multiply_tile for each size up to a full tile, at (rows - 1) x tile_vectors + (vectors - 1).
constexpr auto tile_kernels = []<int... Index>(std::integer_sequence<int, Index...>) {
  return std::array{multiply_tile<Index / tile_vectors + 1, Index % tile_vectors + 1>...};
}(std::make_integer_sequence<int, tile_rows * tile_vectors>());

/// The lanes of a and b in turn, starting from lane `From`.
template <int From, int... Lane>
Vec interleave(Vec a, Vec b, std::integer_sequence<int, Lane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (From + Lane / 2 + Lane % 2 * lanes)...);
}

/// A perfect shuffle, done log2(lanes) times, transposes a square.
void transpose_square(std::array<Vec, lanes>& square) {
  constexpr auto each_lane = std::make_integer_sequence<int, lanes>();
#pragma GCC unroll 4
  for (int round = 1; round < lanes; round *= 2) {
    const std::array<Vec, lanes> before = square;
#pragma GCC unroll 8
    for (size_t i = 0; i < lanes / 2; ++i) {
      square[2 * i] = interleave<0>(before[i], before[i + lanes / 2], each_lane);
      square[2 * i + 1] = interleave<lanes / 2>(before[i], before[i + lanes / 2], each_lane);
    }
  }
}

}  // namespace

void gemm(const Gemm& product) {
  for (int64_t depth = 0; depth < product.depth; depth += block_depth) {
    Gemm tile = product;
    tile.depth = std::min(block_depth, product.depth - depth);
    tile.accumulate = product.accumulate || depth > 0;
    for (int64_t column = 0; column < product.columns; column += tile_columns) {
      const int64_t vectors = divide_up(std::min(tile_columns, product.columns - column), lanes);
      tile.b.first = product.b.first + depth * product.b.step + column;
      for (int64_t row = 0; row < product.rows; row += tile_rows) {
        const int64_t rows = std::min<int64_t>(tile_rows, product.rows - row);
        tile.a.first = product.a.first + row * product.a.step + depth * product.a_depth_step;
        tile.c.first = product.c.first + row * product.c.step + column;
        tile_kernels[(rows - 1) * tile_vectors + vectors - 1](tile);
      }
    }
  }
}

void transpose(Rows<float> to, Rows<const float> from, int64_t rows, int64_t columns) {
  for_each_vector(rows, [&](int64_t row, auto row_lanes) {
    for_each_vector(columns, [&](int64_t column, auto column_lanes) {
      std::array<Vec, lanes> square;
#pragma GCC unroll 16
      for (int64_t i = 0; i < lanes; ++i) {
        square[i] =
            row + i < rows ? column_lanes.load(from.first + (row + i) * from.step + column) : Vec{};
      }
      transpose_square(square);
#pragma GCC unroll 16
      for (int64_t i = 0; i < lanes; ++i) {
        if (column + i < columns)
          row_lanes.store(to.first + (column + i) * to.step + row, square[i]);
      }
    });
  });
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
