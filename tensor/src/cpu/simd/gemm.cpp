#include <array>

#include "cpu/simd/declarations.h"
#include "cpu/simd/fma.h"
#include "cpu/simd/prefetches.h"

namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

// A tile of the result stays in registers: at most three quarters of them.
constexpr int most_vectors = vector_registers / 8;
constexpr int most_rows = 8;
constexpr int64_t tile_columns = int64_t{most_vectors} * lanes;

constexpr int rows_for(int64_t vectors) {
  return vectors == most_vectors ? 6 : most_rows;
}

/// The product of a with as much of b as stays in the first-level cache.
struct Block {
  IndexedRows c;
  IndexedMatrix a;
  Strips<const float> b;
  int64_t columns;
  int64_t depth;
  bool accumulate;
  const float* bias;
};

template <int RowCount, int VectorCount>
using Sums = std::array<std::array<Vec, VectorCount>, RowCount>;

template <int RowCount, int VectorCount, typename LastLanes>
[[gnu::always_inline]] inline void write_tile(IndexedRows c, bool accumulate,
                                              const Sums<RowCount, VectorCount>& sums,
                                              LastLanes last) {
#pragma GCC unroll 8
  for (int64_t row = 0; row < RowCount; ++row) {
    float* const target = c.first + c.rows[row];
    std::array<Vec, VectorCount> values = sums[row];
    constexpr int64_t end = VectorCount - 1;
    if (accumulate) {
#pragma GCC unroll 4
      for (int64_t v = 0; v < end; ++v) values[v] += load(target + v * lanes);
      values[end] += last.load(target + end * lanes);
    }
#pragma GCC unroll 4
    for (int64_t v = 0; v < end; ++v) store(target + v * lanes, values[v]);
    last.store(target + end * lanes, values[end]);
  }
}

template <int RowCount, int VectorCount, bool Lanewise>
[[gnu::always_inline]] inline void multiply_tile(const Block& block, int64_t top, Prefetch ahead) {
  std::array<const float*, RowCount> a;
  Sums<RowCount, VectorCount> sums;
#pragma GCC unroll 8
  for (int64_t row = 0; row < RowCount; ++row) {
    a[row] = block.a.first + block.a.rows[top + row];
#pragma GCC unroll 4
    for (int64_t v = 0; v < VectorCount; ++v) {
      sums[row][v] = block.bias ? load(block.bias + v * lanes) : Vec{};
    }
  }
  Strips<const float> b = block.b;
  const int64_t* column = block.a.columns;
  const int64_t* const end = column + block.depth;
  // These tiles have no load to spare for each term, so they take the burst.
  constexpr bool is_bound_by_loads = Lanewise || VectorCount == 1;
  if constexpr (is_bound_by_loads) {
    for (int64_t i = 0; i < ahead.step * block.depth; i += line_bytes) prefetch(ahead.address + i);
  }
  do {
    if constexpr (!is_bound_by_loads) {
      prefetch(ahead.address);
      ahead.address += ahead.step;
    }
#pragma GCC unroll 8
    for (int64_t row = 0; row < RowCount; ++row) {
#pragma GCC unroll 4
      for (int64_t v = 0; v < VectorCount; ++v) {
        const Vec left = Lanewise ? load(a[row] + *column + v * lanes) : broadcast(a[row][*column]);
        sums[row][v] = fma(left, load(b.at(0, v * lanes)), sums[row][v]);
      }
    }
    b.first += b.row_step;
  } while (++column != end);

  const IndexedRows c{block.c.first, block.c.rows + top};
  if (const int64_t last = block.columns % lanes; last == 0) {
    write_tile<RowCount, VectorCount>(c, block.accumulate, sums, AllLanes());
  } else {
    write_tile<RowCount, VectorCount>(c, block.accumulate, sums, FirstLanes(last));
  }
}

/// `rows` are a multiple of RowCount.
template <int RowCount, int VectorCount, bool Lanewise>
[[gnu::flatten]] void multiply_tiles(const Block& block, Range rows, Prefetches& prefetches) {
  for (int64_t top = rows.begin; top < rows.end; top += RowCount) {
    multiply_tile<RowCount, VectorCount, Lanewise>(block, top, prefetches.next());
  }
}

/// Sizes that never occur share the code of one that does.
template <int Index, bool Lanewise>
constexpr auto tile_kernel() {
  constexpr int vectors =
      std::min<int>(Index % most_vectors + 1, Lanewise ? max_lanes / lanes : most_vectors);
  return multiply_tiles<std::min(Index / most_vectors + 1, rows_for(vectors)), vectors, Lanewise>;
}

/// multiply_tiles for each size up to a full tile, at (rows - 1) x most_vectors + (vectors - 1).
template <bool Lanewise>
constexpr auto tile_kernels = []<int... Index>(std::integer_sequence<int, Index...>) {
  return std::array{tile_kernel<Index, Lanewise>()...};
}(std::make_integer_sequence<int, most_rows * most_vectors>());

void multiply_block(const Block& block, int64_t rows, bool lanewise, Prefetches& prefetches) {
  const int64_t vectors = divide_up(block.columns, lanes);
  const auto multiply = [&](int64_t tile_rows, Range some) {
    const auto& by_size = lanewise ? tile_kernels<true> : tile_kernels<false>;
    if (some.size() > 0)
      by_size[(tile_rows - 1) * most_vectors + vectors - 1](block, some, prefetches);
  };
  const int64_t full = rows_for(vectors);
  const int64_t rest = vectors == most_vectors ? rows % rows_for(most_vectors) : rows % most_rows;
  // Two short tiles at the end keep the multipliers busier than a full and a tiny one.
  const int64_t half = rows > full && rest > 0 && 2 * rest <= full ? (full + rest) / 2 : 0;
  const int64_t end = rows - rest - (half > 0 ? full : 0);
  multiply(full, {0, end});
  multiply(half, {end, end + half});
  multiply(rows - end - half, {end + half, rows});
}

}  // namespace

void gemm(const Gemm& product) {
  const Pieces depths = even_pieces(product.depth, product.depth_block);
  const int64_t tiles = divide_up(product.rows, rows_for(most_vectors)) *
                        divide_up(product.columns, tile_columns) * depths.count();
  Prefetches prefetches(product.needed_soon, tiles, depths.piece_size);
  for (int64_t term = 0; term < product.depth; term += depths.piece_size) {
    for (int64_t column = 0; column < product.columns; column += tile_columns) {
      multiply_block({.c = {product.c.first + column, product.c.rows},
                      .a = {product.a.first + (product.lanewise ? column : 0), product.a.rows,
                            product.a.columns + term},
                      .b = product.b.from(term, column),
                      .columns = std::min(tile_columns, product.columns - column),
                      .depth = std::min(depths.piece_size, product.depth - term),
                      .accumulate = product.accumulate || term > 0,
                      .bias = product.bias && term == 0 ? product.bias + column : nullptr},
                     product.rows, product.lanewise, prefetches);
    }
  }
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
