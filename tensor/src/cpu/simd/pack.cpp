#include <array>

#include "lockstep/internal/interleave.h"

#include "cpu/simd/declarations.h"
#include "cpu/simd/vec.h"

namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

using internal::interleave;

/// A perfect shuffle, done log2(lanes) times, transposes a square.
void transpose_square(std::array<Vec, lanes>& square) {
#pragma GCC unroll 4
  for (int round = 1; round < lanes; round *= 2) {
    const std::array<Vec, lanes> before = square;
#pragma GCC unroll 8
    for (size_t i = 0; i < lanes / 2; ++i) {
      square[2 * i] = interleave<0>(before[i], before[i + lanes / 2]);
      square[2 * i + 1] = interleave<lanes / 2>(before[i], before[i + lanes / 2]);
    }
  }
}

[[gnu::noinline, gnu::flatten]] void transpose_whole_square(Rows<float> to,
                                                            Rows<const float> from) {
  std::array<Vec, lanes> square;
#pragma GCC unroll 16
  for (int64_t i = 0; i < lanes; ++i) square[i] = load(from.first + i * from.step);
  transpose_square(square);
#pragma GCC unroll 16
  for (int64_t i = 0; i < lanes; ++i) store(to.first + i * to.step, square[i]);
}

void transpose_part_of_square(Rows<float> to, Rows<const float> from, int64_t rows,
                              int64_t columns) {
  alignas(Vec) std::array<float, size_t{lanes} * lanes> square{};
  pad_rows({square.data(), lanes}, from, rows, columns);
  transpose_whole_square({square.data(), lanes}, {square.data(), lanes});
  const FirstLanes first(rows);
  for (int64_t i = 0; i < columns; ++i)
    first.store(to.first + i * to.step, load(&square[i * lanes]));
}

}  // namespace

void transpose(Strips<float> to, Rows<const float> from, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; row += lanes) {
    for (int64_t column = 0; column < columns; column += lanes) {
      // NOLINTNEXTLINE(readability-suspicious-call-argument): it is a transpose.
      const Rows<float> target{to.at(column, row), to.row_step};
      const Rows<const float> source{from.first + row * from.step + column, from.step};
      if (row + lanes <= rows && column + lanes <= columns) {
        transpose_whole_square(target, source);
      } else {
        transpose_part_of_square(target, source, std::min<int64_t>(lanes, rows - row),
                                 std::min<int64_t>(lanes, columns - column));
      }
    }
  }
}

void pad_rows(const Strips<float>& to, Rows<const float> from, int64_t rows, int64_t columns) {
  const auto [first, row_step, strip_step] = to;  // Copies that no store can change.
  // A shorter loop has more rows in flight, which hides the cache's latency.
  if (columns == max_lanes) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < max_lanes; column += lanes) {
        store(first + row * row_step + column, load(from.first + row * from.step + column));
      }
    }
    return;
  }
  for (int64_t row = 0; row < rows; ++row) {
    const float* source = from.first + row * from.step;
    float* target = first + row * row_step;
    int64_t rest = columns;
    for (; rest >= max_lanes; rest -= max_lanes, source += max_lanes, target += strip_step) {
      for (int64_t i = 0; i < max_lanes; i += lanes) store(target + i, load(source + i));
    }
    for_each_vector(rest,
                    [&](int64_t i, auto access) { store(target + i, access.load(source + i)); });
  }
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
