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
Maxima pool_window(const Images<const float>& map, int64_t corner, int64_t height, int64_t width,
                   int64_t channel, Access access) {
  const IntVec first = IntVec{} + static_cast<int32_t>(corner);
  const float* const values = map.first + corner * map.channels + channel;
  Maxima best{access.load(values), first};
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = y == 0 ? 1 : 0; x < width; ++x) {
      const int64_t pixel = y * map.width + x;
      const Vec value = access.load(values + pixel * map.channels);
      // NOLINTNEXTLINE(misc-redundant-expression): only NaN differs from itself.
      const IntVec wins = (value > best.values) | (value != value);
      best = {wins ? value : best.values,
              wins ? first + static_cast<int32_t>(pixel) : best.positions};
    }
  }
  return best;
}

/// One row of the output. The loops over a square window of `Side` pixels are unrolled.
template <int64_t Side>
[[gnu::noinline, gnu::flatten]] void pool_row(const MaxPool& pool, int64_t sample, int64_t y) {
  Images<const float> map = pool.input;
  map.first = pool.input.pixel(sample, 0, 0);
  float* values = pool.values.pixel(sample, y, 0);
  int32_t* positions = pool.positions.pixel(sample, y, 0);
  const Range rows = pool.window_rows[y];
  for (const Range columns : std::span(pool.window_columns, pool.values.width)) {
    const int64_t corner = rows.begin * map.width + columns.begin;
    const auto pool_channels = [&](int64_t height, int64_t width) {
      for_each_vector(map.channels, [&](int64_t channel, auto access) {
        const Maxima best = pool_window(map, corner, height, width, channel, access);
        access.store(values + channel, best.values);
        access.store(reinterpret_cast<float*>(positions + channel), Vec(best.positions));
      });
    };
    if (rows.size() == Side && columns.size() == Side) {
      pool_channels(Side, Side);
    } else {
      pool_channels(rows.size(), columns.size());
    }
    values += map.channels;
    positions += map.channels;
  }
}

}  // namespace

void max_pool(const MaxPool& pool, Range samples) {
  for (int64_t sample = samples.begin; sample < samples.end; ++sample) {
    for (int64_t y = 0; y < pool.values.height; ++y) {
      (pool.window_rows[y].size() == 3 ? pool_row<3> : pool_row<2>)(pool, sample, y);
    }
  }
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
