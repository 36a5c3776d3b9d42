#include "cpu/simd/declarations.h"
#include "cpu/simd/vec.h"

namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

void clear_pixels(Rows<float> to, int64_t pixels) {
  std::fill_n(to.first, pixels * to.step, 0.0F);
}

/// Fills one vector of each channel of each pixel.
void spread_pixels(Rows<float> to, Rows<const float> from, int64_t pixels, int64_t channels,
                   const int32_t* lane_offsets) {
  IntVec offsets;
  std::memcpy(&offsets, lane_offsets, sizeof(offsets));
  offsets -= lane_offsets[0];
  const int64_t reach = offsets[lanes - 1] + channels;
  const FirstLanes reached(std::min<int64_t>(reach, lanes));
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    const float* source = from.first + pixel * from.step + lane_offsets[0];
    float* target = to.first + pixel * to.step;
    if (reach <= lanes) {
      const Vec all = reached.load(source);
      for (int32_t c = 0; c < channels; ++c)
        store(target + c * max_lanes, permute(all, offsets + c));
    } else {
      for (int64_t c = 0; c < channels; ++c) {
        for (int i = 0; i < lanes; ++i) target[c * max_lanes + i] = source[c + offsets[i]];
      }
    }
  }
}

void copy_pixels(Rows<float> to, const float* first, int64_t pixels, const Band& band) {
  const Rows<const float> from{first + band.channels.begin, band.images.channels};
  if (!band.lane_offsets) return pad_rows({to.first, to.step}, from, pixels, band.channels.size());
  for (int64_t lane = 0; lane < max_lanes; lane += lanes) {
    spread_pixels({to.first + lane, to.step}, from, pixels, band.channels.size(),
                  band.lane_offsets + lane);
  }
}

}  // namespace

void copy_band(Rows<float> to, const Band& band) {
  const Range inside{std::max<int64_t>(band.columns.begin, 0),
                     std::min(band.columns.end, band.images.width)};
  const auto from_pixel = [&](int64_t pixel) {
    return Rows<float>{to.first + pixel * to.step, to.step};
  };
  int64_t row_start = 0;
  int64_t written = 0;
  for (int64_t sample = band.samples.begin; sample < band.samples.end; ++sample) {
    for (int64_t y = band.rows.begin; y < band.rows.end; ++y, row_start += band.columns.size()) {
      if (y < 0 || y >= band.images.height || inside.size() <= 0) continue;
      const int64_t start = row_start + inside.begin - band.columns.begin;
      clear_pixels(from_pixel(written), start - written);
      copy_pixels(from_pixel(start), band.images.pixel(sample, y, inside.begin), inside.size(),
                  band);
      written = start + inside.size();
    }
  }
  clear_pixels(from_pixel(written), row_start - written);
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
