#include "cpu/simd/declarations.h"
#include "cpu/simd/vec.h"

namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

/// As in PyTorch, the first of equal values wins, and NaN beats everything.
void pool_window(float* values, int32_t* positions, const Images<const float> map, Range rows,
                 Range columns) {
  for_each_vector(map.channels, [&](int64_t channel, auto access) {
    Vec best = Vec{} - __builtin_inff();
    IntVec best_position = IntVec{} + static_cast<int32_t>(rows.begin * map.width + columns.begin);
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      for (int64_t x = columns.begin; x < columns.end; ++x) {
        const Vec value = access.load(map.pixel(0, y, x) + channel);
        const IntVec position = IntVec{} + static_cast<int32_t>(y * map.width + x);
        // NOLINTNEXTLINE(misc-redundant-expression): only NaN differs from itself.
        const IntVec wins = (value > best) | (value != value);
        best = wins ? value : best;
        best_position = wins ? position : best_position;
      }
    }
    access.store(values + channel, best);
    access.store(reinterpret_cast<float*>(positions + channel), Vec(best_position));
  });
}

}  // namespace

[[gnu::flatten]] void max_pool(const MaxPool& pool, Range samples) {
  for (int64_t sample = samples.begin; sample < samples.end; ++sample) {
    Images<const float> map = pool.input;
    map.first = pool.input.pixel(sample, 0, 0);
    for (int64_t y = 0; y < pool.values.height; ++y) {
      for (int64_t x = 0; x < pool.values.width; ++x) {
        pool_window(pool.values.pixel(sample, y, x), pool.positions.pixel(sample, y, x), map,
                    pool.window_rows[y], pool.window_columns[x]);
      }
    }
  }
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
