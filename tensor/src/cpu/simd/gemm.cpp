#include <array>

#include "cpu/simd/declarations.h"
#include "cpu/simd/vec.h"

namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

// A tile of the result stays in registers: at most three quarters of them.
constexpr int most_vectors = vector_registers / 8;
constexpr int most_rows = 8;
constexpr int64_t tile_columns = int64_t{most_vectors} * lanes;

constexpr int rows_for(int64_t vectors) {
  return vectors == most_vectors ? 6 : most_rows;
}

/// As many floats of b as stay in the first-level cache while all of a passes by.
constexpr int64_t block_floats = 8192;
constexpr int64_t floats_per_line = 16;

struct Tile {
  IndexedRows c;
  IndexedMatrix a;
  Rows<const float> b;
  int64_t columns;
  int64_t depth;
  bool accumulate;
  const float* bias;
};

template <int RowCount, int VectorCount, typename LastLanes>
[[gnu::always_inline]] inline void write_tile(
    const Tile tile, const std::array<std::array<Vec, VectorCount>, RowCount>& sums,
    LastLanes last) {
#pragma GCC unroll 8
  for (int64_t row = 0; row < RowCount; ++row) {
    float* const c = tile.c.first + tile.c.rows[row];
    std::array<Vec, VectorCount> values = sums[row];
    constexpr int64_t end = VectorCount - 1;
    if (tile.accumulate) {
#pragma GCC unroll 4
      for (int64_t v = 0; v < end; ++v) values[v] += load(c + v * lanes);
      values[end] += last.load(c + end * lanes);
    }
#pragma GCC unroll 4
    for (int64_t v = 0; v < end; ++v) store(c + v * lanes, values[v]);
    last.store(c + end * lanes, values[end]);
  }
}

template <int RowCount, int VectorCount, bool Lanewise>
void multiply_tile(const Tile& tile) {
  std::array<const float*, RowCount> a;
  std::array<std::array<Vec, VectorCount>, RowCount> sums;
#pragma GCC unroll 8
  for (int64_t row = 0; row < RowCount; ++row) {
    a[row] = tile.a.first + tile.a.rows[row];
#pragma GCC unroll 4
    for (int64_t v = 0; v < VectorCount; ++v) {
      sums[row][v] = tile.bias ? load(tile.bias + v * lanes) : Vec{};
    }
  }
  const float* b = tile.b.first;
  const int64_t* column = tile.a.columns;
  const int64_t* const end = column + tile.depth;
  do {
#pragma GCC unroll 8
    for (int64_t row = 0; row < RowCount; ++row) {
#pragma GCC unroll 4
      for (int64_t v = 0; v < VectorCount; ++v) {
        if constexpr (Lanewise) {
          sums[row][v] += load(a[row] + *column + v * lanes) * load(b + v * lanes);
        } else {
          sums[row][v] += a[row][*column] * load(b + v * lanes);
        }
      }
    }
    b += tile.b.step;
  } while (++column != end);

  if (const int64_t rest = tile.columns % lanes; rest == 0) {
    write_tile<RowCount, VectorCount>(tile, sums, AllLanes());
  } else {
    write_tile<RowCount, VectorCount>(tile, sums, FirstLanes(rest));
  }
}

/// Sizes that never occur share the code of one that does.
template <int Index, bool Lanewise>
constexpr auto tile_kernel() {
  constexpr int vectors =
      std::min<int>(Index % most_vectors + 1, Lanewise ? max_lanes / lanes : most_vectors);
  return multiply_tile<std::min(Index / most_vectors + 1, rows_for(vectors)), vectors, Lanewise>;
}

/// multiply_tile for each size up to a full tile, at (rows - 1) x most_vectors + (vectors - 1).
template <bool Lanewise>
constexpr auto tile_kernels = []<int... Index>(std::integer_sequence<int, Index...>) {
  return std::array{tile_kernel<Index, Lanewise>()...};
}(std::make_integer_sequence<int, most_rows * most_vectors>());

/// Asks for a span in equal parts.
class Fetcher {
 public:
  Fetcher() = default;
  Fetcher(Span span, int64_t parts)
      : span_(span), part_(span.floats > 0 ? divide_up(span.floats, parts) : 0) {}

  void fetch_part() {
    wanted_ = std::min(wanted_ + part_, span_.floats);
    for (; fetched_ < wanted_; fetched_ += floats_per_line) {
      __builtin_prefetch(span_.first + fetched_, 0, 2);
    }
  }

 private:
  Span span_;
  int64_t part_ = 0;
  int64_t wanted_ = 0;
  int64_t fetched_ = 0;
};

using Fetchers = std::array<Fetcher, std::tuple_size_v<decltype(Gemm::needed_soon)>>;

/// Multiplies all rows of a with the part of b that `tile` has.
void multiply_strip(Tile tile, int64_t rows, bool lanewise, Fetchers& fetchers) {
  const auto& by_size = lanewise ? tile_kernels<true> : tile_kernels<false>;
  const int64_t vectors = divide_up(tile.columns, lanes);
  const int64_t full = rows_for(vectors);
  while (rows > 0) {
    // Two short tiles at the end keep the multipliers busier than a full and a tiny one.
    const int64_t count = full < rows && rows < 2 * full ? rows / 2 : std::min(full, rows);
    for (Fetcher& fetcher : fetchers) fetcher.fetch_part();
    by_size[(count - 1) * most_vectors + vectors - 1](tile);
    tile.a.rows += count;
    tile.c.rows += count;
    rows -= count;
  }
}

}  // namespace

void gemm(const Gemm& product) {
  const Pieces strips(product.columns, tile_columns);
  const int64_t strip_count = strips.count();
  const int64_t widest = divide_up(strips[0].size(), lanes);
  const Pieces depths =
      even_pieces(product.depth,
                  product.depth_block > 0 ? product.depth_block : block_floats / (widest * lanes));
  const int64_t block_count = depths.count();
  const int64_t tiles =
      product.repeat.count * block_count * strip_count * divide_up(product.rows, rows_for(widest));
  Fetchers fetchers;
  for (size_t i = 0; i < fetchers.size(); ++i) fetchers[i] = Fetcher(product.needed_soon[i], tiles);

  const auto& [count, c_step, a_step, b_step] = product.repeat;
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t block = 0; block < block_count; ++block) {
      const Range depth = depths[block];
      const float* b = product.b.first + i * b_step + depth.begin * product.b.step;
      for (int64_t strip = 0; strip < strip_count; ++strip) {
        const Range columns = strips[strip];
        const float* a = product.a.first + i * a_step + (product.lanewise ? columns.begin : 0);
        multiply_strip(
            {.c = {product.c.first + i * c_step + columns.begin, product.c.rows},
             .a = {a, product.a.rows, product.a.columns + depth.begin},
             .b = {b + columns.begin, product.b.step},
             .columns = columns.size(),
             .depth = depth.size(),
             .accumulate = product.accumulate || block > 0,
             .bias = product.bias && block == 0 ? product.bias + columns.begin : nullptr},
            product.rows, product.lanewise, fetchers);
      }
    }
  }
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
