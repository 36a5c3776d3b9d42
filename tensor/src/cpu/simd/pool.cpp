#include <span>

#include "cpu/simd/declarations.h"
#include "cpu/simd/vec.h"

namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

/// Whether a vector that starts above row `y` ends inside its sample. If so, the last channels of a
/// pixel need no mask. They read on into the next pixel, and what they write there is overwritten
/// when that has its turn.
template <typename T>
bool has_room_from(const Images<T>& images, int64_t y) {
  return (images.height - y) * images.width * images.channels >= lanes;
}

/// Calls body(channels) with a constant if they fit one vector, as a loop would cost much then.
template <typename Body>
void with_channels(int64_t channels, bool has_room, const Body& body) {
  if (has_room && channels <= lanes) {
    body(lanes);
  } else {
    body(has_room ? round_up(channels, lanes) : channels);
  }
}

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
  const std::span windows(pool.window_columns, pool.values.width);
  const bool has_room = has_room_from(map, rows.end) && has_room_from(pool.values, y + 1);
  with_channels(map.channels, has_room, [&](int64_t channels) {
    for (const Range columns : windows) {
      const int64_t corner = rows.begin * map.width + columns.begin;
      const auto pool_channels = [&](int64_t height, int64_t width) {
        for_each_vector(channels, [&](int64_t channel, auto access) {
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
  });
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
