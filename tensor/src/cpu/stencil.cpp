#include "cpu/stencil.h"

#include <algorithm>

namespace lockstep::cpu {
namespace {

/// Few enough that a block stays in the cache while its channels take turns. This fixes the order
/// of the weight gradient's sums, so changing it changes bits.
int64_t pixels_per_block(int64_t channels) {
  return std::clamp<int64_t>(32768 / channels, 96, 512);
}

int64_t divide_down(int64_t number, int64_t divisor) {
  return number / divisor - (number % divisor < 0 ? 1 : 0);
}

Range floats_of(const Shape& images, Range samples, Range rows) {
  const auto start_of = [&](int64_t sample, int64_t row) {
    return (sample * images[2] + std::clamp<int64_t>(row, 0, images[2])) * images[3] * images[1];
  };
  return {start_of(samples.begin, rows.begin), start_of(samples.end - 1, rows.end)};
}

}  // namespace

Stencil::Axis::Axis(Direction direction, Size2d kernel_size, const Conv2dOptions& options,
                    int64_t Size2d::* side)
    : kernel(kernel_size.*side),
      step(options.stride.*side),
      shift(-(options.padding.*side)),
      spacing(options.dilation.*side) {
  if (direction == Direction::forward) return;
  std::swap(step, period);
  shift = -shift;
  spacing = -spacing;
}

Range Stencil::Axis::source_of(Range positions) const {
  const int64_t reach = (kernel - 1) * spacing;
  return {
      divide_down(scaled_source(positions.begin, 0) + std::min<int64_t>(reach, 0), period),
      divide_down(scaled_source(positions.end - 1, 0) + std::max<int64_t>(reach, 0), period) + 1};
}

Stencil::Stencil(Direction direction, const Shape& source, const Shape& target, Size2d kernel,
                 const Conv2dOptions& options, PixelLayout pixel)
    : source_(source),
      target_(target),
      pixel_(pixel),
      y_(direction, kernel, options, &Size2d::height),
      x_(direction, kernel, options, &Size2d::width),
      rows_(target[2], target[2]),
      samples_(target[0], 1) {
  const int64_t pixels = pixels_per_block(std::max(source[1], target[1])) * y_.period * x_.period;
  // With fewer rows than the kernel, a band would be mostly what it shares with its neighbours.
  const int64_t rows = std::max(divide_up(pixels, target[3]), kernel.height);
  if (rows < target[2]) {
    rows_.piece_size = round_up(divide_up(target[2], target[2] / rows), y_.period);
  } else {
    samples_.piece_size = std::max<int64_t>(divide_up(pixels, target[3]) / target[2], 1);
  }
  for (int64_t top = 0; top < std::min(y_.period, target[2]); ++top) {
    for (int64_t left = 0; left < std::min(x_.period, target[3]); ++left) {
      phases_.push_back(phase_at(top, left));
    }
  }
}

Stencil::Phase Stencil::phase_at(int64_t top, int64_t left) const {
  const Block largest = block(0);
  const Range rows = band_rows(largest);
  const Range columns = band_columns();
  const auto in_band = [&](int64_t row, int64_t column) {
    return (row * columns.size() + column) * pixel_.floats();
  };

  Phase phase;
  for (int64_t tap = 0; tap < y_.kernel * x_.kernel; ++tap) {
    const int64_t y = y_.scaled_source(top, tap / x_.kernel);
    const int64_t x = x_.scaled_source(left, tap % x_.kernel);
    if (y % y_.period != 0 || x % x_.period != 0) continue;
    phase.kernel_taps.push_back(tap);
    const int64_t first = in_band(y / y_.period - rows.begin, x / x_.period - columns.begin);
    for (int64_t c = 0; c < pixel_.channels; ++c) {
      phase.taps.push_back(first + c * pixel_.channel_floats);
    }
  }
  for (int64_t sample = 0; sample < largest.samples.end; ++sample) {
    for (int64_t y = top; y < largest.rows.end; y += y_.period) {
      for (int64_t x = left; x < target_[3]; x += x_.period) {
        phase.corners.push_back(
            in_band(sample * rows.size() + y / y_.period * y_.step, x / x_.period * x_.step));
        phase.targets.push_back(((sample * target_[2] + y) * target_[3] + x) * target_[1]);
      }
    }
  }
  return phase;
}

int64_t Stencil::pixels_in(const Block& block, const Phase& phase) const {
  return std::ranges::lower_bound(phase.targets, target_floats(block).size()) -
         phase.targets.begin();
}

int64_t Stencil::band_floats() const {
  const Block largest = block(0);
  return largest.samples.size() * band_rows(largest).size() * band_columns().size() *
         pixel_.floats();
}

Range Stencil::target_floats(const Block& block) const {
  return floats_of(target_, block.samples, block.rows);
}

Range Stencil::source_floats(const Block& block) const {
  return floats_of(source_, block.samples, band_rows(block));
}

}  // namespace lockstep::cpu
