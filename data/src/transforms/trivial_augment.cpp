#include "transforms/trivial_augment.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <vector>

#include "lockstep/data/augmentation.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/elementary.h"

#include "transforms/steps.h"

// Each operation rounds where Pillow does.

namespace lockstep::data {
namespace {

/// A copy of a picture, packed channels-last, to change in place through `values`.
struct Canvas {
  explicit Canvas(const PictureView<uint8_t>& view)
      : picture(copy_picture(view)),
        values(picture.mutable_data<uint8_t>(), picture.numel()),
        channels(view.channels) {}

  Tensor picture;
  std::span<uint8_t> values;
  int64_t channels;
};

/// Where a point of the result lies in the source, along one axis.
struct SourceAxis {
  /// Of a pixel's middle.
  double at(int64_t row, int64_t column) const {
    return per_x * (static_cast<double>(column) + 0.5) + per_y * (static_cast<double>(row) + 0.5) +
           offset;
  }

  double per_x;
  double per_y;
  double offset;
};

/// The two pixels around a position that is inside the picture.
struct Neighbours {
  Neighbours(double position, int64_t size, int64_t stride) {
    position -= 0.5;
    const int64_t before = position < 0 ? -1 : static_cast<int64_t>(position);
    first = std::max<int64_t>(before, 0) * stride;
    second = std::min(before + 1, size - 1) * stride;
    fraction = position - static_cast<double>(before);
  }

  double between(double a, double b) const { return a + (b - a) * fraction; }

  int64_t first;
  int64_t second;
  double fraction;
};

/// Bilinear, and black where the source ends.
Tensor warped(const PictureView<uint8_t> view, SourceAxis across, SourceAxis down) {
  Tensor result = empty_picture(view.channels, {view.height, view.width});
  auto* out = result.mutable_data<uint8_t>();
  std::fill_n(out, result.numel(), 0);
  const auto width = static_cast<double>(view.width);
  const auto height = static_cast<double>(view.height);
  for (int64_t row = 0; row < view.height; ++row) {
    for (int64_t column = 0; column < view.width; ++column, out += view.channels) {
      const double x = across.at(row, column);
      const double y = down.at(row, column);
      if (x < 0 || x >= width || y < 0 || y >= height) continue;
      const Neighbours columns(x, view.width, view.column_stride);
      const Neighbours rows(y, view.height, view.row_stride);
      for (int64_t c = 0; c < view.channels; ++c) {
        const auto in_row = [&](int64_t start) {
          const uint8_t* line = view.pixels + start + c * view.channel_stride;
          return columns.between(line[columns.first], line[columns.second]);
        };
        out[c] = static_cast<uint8_t>(rows.between(in_row(rows.first), in_row(rows.second)));
      }
    }
  }
  return result;
}

/// Anticlockwise, about the middle.
Tensor rotated(const PictureView<uint8_t>& view, double degrees) {
  const auto [sin, cos] = internal::elementary::sin_cos_pi(degrees / 180);
  const double x = static_cast<double>(view.width) / 2;
  const double y = static_cast<double>(view.height) / 2;
  return warped(view, {cos, -sin, sin * y - cos * x + x}, {sin, cos, -sin * x - cos * y + y});
}

/// A factor of 0 gives `plain`, 1 gives `value`, and more exaggerates their difference.
uint8_t enhanced(int plain, int value, float factor) {
  const float blend = static_cast<float>(plain) + factor * static_cast<float>(value - plain);
  return static_cast<uint8_t>(std::clamp(static_cast<int>(blend), 0, 255));
}

int luma_of(const uint8_t* pixel, int64_t channels) {
  if (channels == 1) return *pixel;
  return (19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + (1 << 15)) >> 16;
}

template <typename Function>
Tensor with_each_value(const Canvas& canvas, Function function) {
  std::array<uint8_t, 256> table{};
  for (int value = 0; value < 256; ++value) table[value] = static_cast<uint8_t>(function(value));
  for (uint8_t& value : canvas.values) value = table[value];
  return canvas.picture;
}

Tensor with_color(const Canvas& canvas, float factor) {
  if (canvas.channels == 1) return canvas.picture;
  for (size_t i = 0; i < canvas.values.size(); i += 3) {
    const int grey = luma_of(&canvas.values[i], 3);
    for (uint8_t& value : canvas.values.subspan(i, 3)) value = enhanced(grey, value, factor);
  }
  return canvas.picture;
}

Tensor with_contrast(const Canvas& canvas, float factor) {
  const int64_t pixels = std::ssize(canvas.values) / canvas.channels;
  int64_t total = 0;
  for (int64_t i = 0; i < pixels; ++i)
    total += luma_of(&canvas.values[i * canvas.channels], canvas.channels);
  const auto mean = static_cast<int>((2 * total + pixels) / (2 * pixels));
  return with_each_value(canvas, [=](int value) { return enhanced(mean, value, factor); });
}

/// Against a 3 x 3 blur whose middle counts five times. The edges stay.
Tensor with_sharpness(const Canvas& canvas, float factor) {
  const std::vector<uint8_t> source(canvas.values.begin(), canvas.values.end());
  const int64_t step = canvas.channels;
  const int64_t line = canvas.picture.size(2) * step;
  for (int64_t start = line; start + line < std::ssize(source); start += line) {
    const uint8_t* in = &source[start];
    uint8_t* out = &canvas.values[start];
    const auto column = [=](int64_t i) { return in[i - line] + in[i] + in[i + line]; };
    for (int64_t i = step; i < line - step; ++i) {
      const int total = column(i - step) + column(i) + column(i + step) + 4 * in[i];
      out[i] = enhanced((total + 6) / 13, in[i], factor);
    }
  }
  return canvas.picture;
}

struct ChannelHistogram {
  /// Spreads the values from 0 to 255.
  void stretch(std::span<uint8_t> table) const {
    const double scale = 255.0 / (highest - lowest);
    for (int value = lowest; value <= highest; ++value)
      table[value] = static_cast<uint8_t>(value * scale - lowest * scale);
  }

  /// Makes them about equally common.
  void equalize(std::span<uint8_t> table) const {
    const int64_t step = std::reduce(counts.begin(), counts.begin() + highest) / 255;
    if (step == 0) return;
    int64_t below = step / 2;
    for (int value = lowest; value <= highest; below += counts[value++])
      table[value] = static_cast<uint8_t>(std::min<int64_t>(below / step, 255));
  }

  std::array<int64_t, 256> counts{};
  int lowest = 0;
  int highest = 255;
};

/// A channel that has one value stays.
Tensor by_histogram(const Canvas& canvas,
                    void (ChannelHistogram::*fill)(std::span<uint8_t>) const) {
  const std::span<uint8_t> values = canvas.values;
  const int64_t channels = canvas.channels;
  for (int64_t c = 0; c < channels; ++c) {
    ChannelHistogram histogram;
    for (int64_t i = c; i < std::ssize(values); i += channels) ++histogram.counts[values[i]];
    while (histogram.counts[histogram.lowest] == 0) ++histogram.lowest;
    while (histogram.counts[histogram.highest] == 0) --histogram.highest;
    if (histogram.lowest == histogram.highest) continue;

    std::array<uint8_t, 256> table{};
    std::iota(table.begin(), table.end(), 0);
    (histogram.*fill)(table);
    for (int64_t i = c; i < std::ssize(values); i += channels) values[i] = table[values[i]];
  }
  return canvas.picture;
}

/// Rounded as by torch.linspace(), since the last bit can decide a whole pixel.
double magnitude(float first, float last, int bin) {
  const double step = (last - first) / strongest_bin;
  return static_cast<float>(bin < strongest_bin / 2 ? first + step * bin
                                                    : last - step * (strongest_bin - bin));
}

}  // namespace

Tensor apply_picture_op(const Tensor& picture, PictureOp op, int bin) {
  const auto view = view_picture("trivial_augment_wide", picture);
  if ((view.channels != 1 && view.channels != 3) || picture.numel() == 0)
    internal::reject("trivial_augment_wide: expected a grey or RGB picture, not {}",
                     picture.shape());
  const Size2d size(view.height, view.width);
  const int strength = std::abs(bin);
  const auto up_to = [&](float most) { return (bin < 0 ? -1 : 1) * magnitude(0, most, strength); };
  const double amount = up_to(0.99F);
  const auto factor = static_cast<float>(1 + amount);
  const auto shift = static_cast<int>(up_to(32));

  switch (op) {
    case PictureOp::identity: break;
    case PictureOp::shear_x: return warped(view, {1, amount, 0}, {0, 1, 0});
    case PictureOp::shear_y: return warped(view, {1, 0, 0}, {amount, 1, 0});
    case PictureOp::translate_x: return crop(view, 0, -shift, size);
    case PictureOp::translate_y: return crop(view, -shift, 0, size);
    case PictureOp::rotate: return rotated(view, up_to(135));
    case PictureOp::brightness:
      return with_each_value(Canvas(view), [=](int value) { return enhanced(0, value, factor); });
    case PictureOp::color: return with_color(Canvas(view), factor);
    case PictureOp::contrast: return with_contrast(Canvas(view), factor);
    case PictureOp::sharpness: return with_sharpness(Canvas(view), factor);
    case PictureOp::posterize: {
      const int lost_bits = (6 * strength + strongest_bin / 2) / strongest_bin;
      return with_each_value(Canvas(view),
                             [=](int value) { return value >> lost_bits << lost_bits; });
    }
    case PictureOp::solarize: {
      const double threshold = 255 * magnitude(1, 0, strength);
      return with_each_value(Canvas(view),
                             [=](int value) { return value < threshold ? value : 255 - value; });
    }
    case PictureOp::auto_contrast: return by_histogram(Canvas(view), &ChannelHistogram::stretch);
    case PictureOp::equalize: return by_histogram(Canvas(view), &ChannelHistogram::equalize);
  }
  return picture;
}

Transform trivial_augment_wide() {
  return [](const Tensor& picture, Rng& rng) {
    const auto op = static_cast<PictureOp>(rng.below(picture_ops));
    const auto bin = static_cast<int>(rng.below(strongest_bin + 1));
    return apply_picture_op(picture, op, rng.uniform() < 0.5 ? -bin : bin);
  };
}

}  // namespace lockstep::data
