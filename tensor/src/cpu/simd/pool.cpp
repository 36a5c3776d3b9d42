#include <span>

#include "cpu/simd/declarations.h"
#include "cpu/simd/vec.h"

namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

struct Maxima {
  Vec values;
  IntVec positions;
};

/// As in PyTorch, the first of equal values wins, and NaN beats everything.
template <typename Access>
Maxima pool_window(const Images<const float>& map, int64_t top, int64_t left, int64_t height,
                   int64_t width, Access access) {
  const int64_t corner = top * map.width + left;
  Maxima best{Vec{} - __builtin_inff(), IntVec{} + static_cast<int32_t>(corner)};
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const int64_t pixel = corner + y * map.width + x;
      const Vec value = access.load(map.first + pixel * map.channels);
      // NOLINTNEXTLINE(misc-redundant-expression): only NaN differs from itself.
      const IntVec wins = (value > best.values) | (value != value);
      best = {wins ? value : best.values,
              wins ? IntVec{} + static_cast<int32_t>(pixel) : best.positions};
    }
  }
  return best;
}

/// One vector of channels, in one row of the output.
template <typename Access>
[[gnu::noinline, gnu::flatten]] void pool_row(const MaxPool& pool, int64_t sample, int64_t y,
                                              int64_t channel, Access access) {
  Images<const float> map = pool.input;
  map.first = pool.input.pixel(sample, 0, 0) + channel;
  float* values = pool.values.pixel(sample, y, 0) + channel;
  int32_t* positions = pool.positions.pixel(sample, y, 0) + channel;
  const Range rows = pool.window_rows[y];
  for (const Range columns : std::span(pool.window_columns, pool.values.width)) {
    const auto pooled = [&](int64_t height, int64_t width) {
      return pool_window(map, rows.begin, columns.begin, height, width, access);
    };
    // With constants for the most common size, its loops are unrolled.
    const bool is_2x2 = rows.size() == 2 && columns.size() == 2;
    const Maxima best = is_2x2 ? pooled(2, 2) : pooled(rows.size(), columns.size());
    access.store(values, best.values);
    access.store(reinterpret_cast<float*>(positions), Vec(best.positions));
    values += map.channels;
    positions += map.channels;
  }
}

}  // namespace

void max_pool(const MaxPool& pool, Range samples) {
  for (int64_t sample = samples.begin; sample < samples.end; ++sample) {
    for (int64_t y = 0; y < pool.values.height; ++y) {
      for_each_vector(pool.input.channels, [&](int64_t channel, auto access) {
        pool_row(pool, sample, y, channel, access);
      });
    }
  }
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
