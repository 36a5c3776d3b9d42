#include "cpu/simd/strassen.h"

#include <array>

#include "cpu/simd/declarations.h"
#include "cpu/simd/fma.h"
#include "cpu/simd/prefetches.h"

namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

constexpr int64_t half_side = strassen::block_side / 2;
constexpr int64_t half_depth = strassen::block_depth / 2;
constexpr int64_t factor_floats = half_side * half_depth;
constexpr int64_t factor_count = 7;

// A tile of a quarter. With three vectors, its sides divide the quarter's at any vector width.
constexpr int tile_rows = vector_registers / 4;
constexpr int tile_vectors = 3;
constexpr int64_t strip_width = int64_t{tile_vectors} * lanes;
constexpr int64_t terms_per_prefetch = 4;

using Factors = std::array<Vec, factor_count>;
using Tile = std::array<std::array<Vec, tile_vectors>, tile_rows>;

inline Factors left_factors(Vec a11, Vec a12, Vec a21, Vec a22) {
  const Vec s1 = a21 + a22;
  const Vec s2 = s1 - a11;
  return {a11, a12, s2, a11 - a21, a22, s1, a12 - s2};
}

inline Factors right_factors(Vec b11, Vec b12, Vec b21, Vec b22) {
  const Vec t1 = b12 - b11;
  const Vec t2 = b22 - t1;
  return {b11, b21, t2, b22 - b12, b21 - t2, t1, b22};
}

void store_factors(float* to, int64_t step, const Factors& factors) {
#pragma GCC unroll 7
  for (int64_t i = 0; i < factor_count; ++i) store(to + i * step, factors[i]);
}

/// Calls visit(i, upper, lower) for row i of each half. Zeros make an odd count even.
template <typename Visit>
void for_each_pair(Rows<const float> from, int64_t rows, int64_t pairs, const Visit& visit) {
  static constexpr std::array<float, strassen::block_depth> zeros{};
  const int64_t half = divide_up(rows, 2);
  for (int64_t i = 0; i < pairs; ++i) {
    visit(i, i < half ? from.first + i * from.step : zeros.data(),
          half + i < rows ? from.first + (half + i) * from.step : zeros.data());
  }
}

/// As [factor][row][term].
[[gnu::flatten]] inline void pack_left_by_rows(float* to, Rows<const float> from, int64_t rows,
                                               int64_t depth) {
  const int64_t half = depth / 2;
  const int64_t pairs = round_up(divide_up(rows, 2), tile_rows);
  for_each_pair(from, rows, pairs, [&](int64_t row, const float* upper, const float* lower) {
    for (int64_t i = 0; i < half; i += lanes) {
      store_factors(to + row * half_depth + i, factor_floats,
                    left_factors(load(upper + i), load(upper + half + i), load(lower + i),
                                 load(lower + half + i)));
    }
  });
}

/// As [factor][strip of `max_lanes` rows][term][row].
[[gnu::flatten]] inline void pack_left_by_terms(float* to, Rows<const float> from, int64_t depth) {
  const auto pack = [&](int64_t term, const float* early, const float* late) {
#pragma GCC unroll 6
    for (int64_t i = 0; i < half_side; i += lanes) {
      store_factors(to + (i / max_lanes * half_depth + term) * max_lanes + i % max_lanes,
                    factor_floats,
                    left_factors(load(early + i), load(late + i), load(early + half_side + i),
                                 load(late + half_side + i)));
    }
  };
  for_each_pair(from, depth, divide_up(depth, 2), pack);
}

/// As [strip][factor][term][column].
[[gnu::flatten]] inline void pack_right(float* to, Rows<const float> from, int64_t depth) {
  constexpr int64_t step = half_depth * strip_width;
  const auto pack = [&](int64_t term, const float* early, const float* late) {
#pragma GCC unroll 6
    for (int64_t i = 0; i < half_side; i += lanes) {
      store_factors(
          to + i / strip_width * factor_count * step + term * strip_width + i % strip_width, step,
          right_factors(load(early + i), load(early + half_side + i), load(late + i),
                        load(late + half_side + i)));
    }
  };
  for_each_pair(from, depth, divide_up(depth, 2), pack);
}

template <typename Visit>
[[gnu::always_inline]] inline void for_each_in_tile(const Visit& visit) {
#pragma GCC unroll 8
  for (int64_t row = 0; row < tile_rows; ++row) {
#pragma GCC unroll 3
    for (int64_t v = 0; v < tile_vectors; ++v) visit(row, v);
  }
}

template <bool ByTerms>
[[gnu::always_inline]] inline void add_terms(Tile& sums, const float* left, const float* right,
                                             int64_t terms, Prefetch ahead) {
  const auto add_term = [&] {
    for_each_in_tile([&](int64_t row, int64_t v) {
      sums[row][v] =
          fma(left[ByTerms ? row : row * half_depth], load(right + v * lanes), sums[row][v]);
    });
    left += ByTerms ? max_lanes : 1;
    right += strip_width;
  };
  for (; terms >= terms_per_prefetch; terms -= terms_per_prefetch) {
    prefetch(ahead.address);
    ahead.address += ahead.step;
#pragma GCC unroll 4
    for (int64_t i = 0; i < terms_per_prefetch; ++i) add_term();
  }
#pragma GCC unroll 1
  for (; terms > 0; --terms) add_term();
}

/// One strip of each quarter of the result. A product starts from the sum of earlier ones:
///
///     c11 = p0 + p1             c12 = p0 + p2 + p5 + p6
///     c21 = p0 + p2 + p3 + p4   c22 = p0 + p2 + p3 + p5
template <bool ByTerms>
class Strip {
 public:
  Strip(const strassen::Product& product, int64_t column, Prefetches& prefetches)
      : product_(product), column_(column), prefetches_(prefetches) {}

  void multiply() {
    const auto to = [](Tiles& kept) {
      return [&](int64_t tile, const Tile& sums) { copy(kept[tile], sums); };
    };
    const auto to_quarter = [&](int down, int right) {
      return [=, this](int64_t tile, const Tile& sums) { write(down, right, tile, sums); };
    };
    Tiles upper;
    Tiles lower;
    run(0, nullptr, to(upper));
    run(1, &upper, to_quarter(0, 0));
    run(2, &upper, to(upper));
    run(3, &upper, to(lower));
    run(4, &lower, to_quarter(1, 0));
    run(5, nullptr, [&](int64_t tile, Tile& sums) {
      for_each_in_tile([&](int64_t row, int64_t v) {
        upper[tile][row][v] += sums[row][v];
        sums[row][v] += lower[tile][row][v];
      });
      write(1, 1, tile, sums);
    });
    run(6, &upper, to_quarter(0, 1));
  }

 private:
  using Tiles = std::array<Tile, half_side / tile_rows>;

  static void copy(Tile& to, const Tile& from) {
    for_each_in_tile([&](int64_t row, int64_t v) { to[row][v] = from[row][v]; });
  }

  template <typename Finish>
  [[gnu::noinline, gnu::flatten]] void run(int64_t factor, const Tiles* start,
                                           const Finish& finish) {
    const float* left = product_.left + factor * factor_floats;
    const float* right =
        product_.right + (column_ * factor_count + factor * strip_width) * half_depth;
    const int64_t terms = divide_up(product_.depth, 2);
    for (int64_t top = 0; 2 * top < product_.rows; top += tile_rows) {
      const Prefetch ahead = prefetches_.next();
      const int64_t tile = top / tile_rows;
      Tile sums;
      for_each_in_tile(
          [&](int64_t row, int64_t v) { sums[row][v] = start ? (*start)[tile][row][v] : Vec{}; });
      const int64_t inside = ByTerms ? top % max_lanes : 0;
      add_terms<ByTerms>(sums, left + (top - inside) * half_depth + inside, right, terms, ahead);
      finish(tile, sums);
    }
  }

  void write(int down, int right, int64_t tile, const Tile& sums) const {
    const int64_t half = divide_up(product_.rows, 2);
    const int64_t top = down * half + tile * tile_rows;
    const int64_t count = (down == 0 ? half : product_.rows) - top;
    const int64_t column = right * half_side + column_;
    const int64_t step = product_.c.step;
    float* const corner = product_.c.first + top * step + column;
    const float* const addend = product_.accumulate ? corner : product_.bias + column;
    const int64_t addend_step = product_.accumulate ? step : 0;
    for_each_in_tile([&](int64_t row, int64_t v) {
      if (row >= count) return;
      store(corner + row * step + v * lanes,
            sums[row][v] + load(addend + row * addend_step + v * lanes));
    });
  }

  const strassen::Product& product_;
  int64_t column_;
  Prefetches& prefetches_;
};

void multiply(const strassen::Product& product) {
  const int64_t tiles =
      factor_count * half_side / strip_width * divide_up(product.rows, int64_t{2} * tile_rows);
  Prefetches prefetches(product.needed_soon, tiles,
                        divide_up(product.depth, 2 * terms_per_prefetch));
  for (int64_t column = 0; column < half_side; column += strip_width) {
    if (product.is_left_by_terms) {
      Strip<true>(product, column, prefetches).multiply();
    } else {
      Strip<false>(product, column, prefetches).multiply();
    }
  }
}

}  // namespace

constinit const strassen::Kernels strassen_steps = {pack_left_by_rows, pack_left_by_terms,
                                                    pack_right, multiply};

}  // namespace lockstep::cpu::LOCKSTEP_ISA
