#include "transforms/resample.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "transforms/blend.h"

namespace lockstep::data {
namespace {

int64_t whole_blocks(int64_t count) {
  return (count + block - 1) / block * block;
}

/// One direction of a resampling. Outputs `first` to `end` are those in both window and picture.
struct Axis {
  Axis(int64_t source_size, int64_t scaled_size, int64_t window_start, int64_t window_size)
      : inputs(source_size),
        scale(static_cast<double>(source_size) / static_cast<double>(scaled_size)),
        radius(std::max(scale, 1.0)),
        first(std::max<int64_t>(window_start, 0)),
        end(std::min(window_start + window_size, scaled_size)) {}

  double centre(int64_t output) const { return (static_cast<double>(output) + 0.5) * scale; }
  int64_t input_at(double position) const {
    return std::clamp<int64_t>(static_cast<int64_t>(std::floor(position + 0.5)), 0, inputs);
  }
  int64_t first_input(int64_t output) const { return input_at(centre(output) - radius); }
  int64_t end_input(int64_t output) const { return input_at(centre(output) + radius); }

  int64_t inputs;
  double scale;
  double radius;
  int64_t first;
  int64_t end;
};

Axis rows_of(const Resampling& r) {
  return {r.source.size.height, r.scaled.height, r.window.top, r.window.size.height};
}

Axis columns_of(const Resampling& r) {
  return {r.source.size.width, r.scaled.width, r.window.left, r.window.size.width};
}

/// The weights of an axis. It counts inputs from the first that is needed, and outputs likewise.
class Filter {
 public:
  explicit Filter(const Axis& axis) {
    const double slope = 1 / axis.radius;
    std::vector<double> triangle;
    for (int64_t output = axis.first; output < axis.end; ++output) {
      const int64_t first = axis.first_input(output);
      triangle.resize(axis.end_input(output) - first);
      double total = 0;
      for (int64_t k = 0; k < std::ssize(triangle); ++k) {
        const double distance = static_cast<double>(first + k) - axis.centre(output) + 0.5;
        total += triangle[k] = std::max(1 - std::abs(distance * slope), 0.0);
      }
      outputs_.push_back({first - axis.first_input(axis.first), weights_.size(), triangle.size()});
      for (const double weight : triangle) {
        weights_.push_back(static_cast<int32_t>(std::lround(weight / total * (1 << weight_bits))));
      }
    }
  }

  int64_t outputs() const { return std::ssize(outputs_); }

  /// Each input and the output are lines of `size` bytes.
  void apply(int64_t output, const uint8_t* inputs, int64_t size, uint8_t* out) const {
    const auto& [first_input, first_weight, count] = outputs_[output];
    blend_lines(inputs + first_input * size, size, std::span(weights_).subspan(first_weight, count),
                out);
  }

 private:
  struct Output {
    int64_t first_input;
    size_t first_weight;
    size_t count;
  };

  std::vector<Output> outputs_;
  std::vector<int32_t> weights_;
};

/// Returns rows of `out_stride` bytes. A strip of rows at a time is transposed, so that its columns
/// become lines which blend as vectors.
std::vector<uint8_t> scale_across(const PictureView<uint8_t>& picture, const Filter& filter,
                                  int64_t out_stride) {
  const int64_t in_stride = whole_blocks(picture.width * picture.channels);
  const int64_t column_size = picture.channels * block;
  std::vector<uint8_t> rows(block * in_stride);
  std::vector<uint8_t> columns(block * in_stride);
  std::vector<uint8_t> blended(block * out_stride);
  std::vector<uint8_t> result(whole_blocks(picture.height) * out_stride);

  for (int64_t top = 0; top < picture.height; top += block) {
    PictureView<uint8_t> strip = picture;
    strip.crop(top, 0, {std::min(block, picture.height - top), picture.width});
    strip.copy_to(rows.data(), in_stride);
    for (int64_t x = 0; x < in_stride; x += block) {
      transpose_block(&rows[x], in_stride, &columns[x * block], block);
    }
    for (int64_t x = 0; x < filter.outputs(); ++x) {
      filter.apply(x, columns.data(), column_size, &blended[x * column_size]);
    }
    for (int64_t x = 0; x < out_stride; x += block) {
      transpose_block(&blended[x * block], block, &result[top * out_stride + x], out_stride);
    }
  }
  return result;
}

}  // namespace

Box needed_part(const Resampling& resampling) {
  const Axis rows = rows_of(resampling);
  const Axis columns = columns_of(resampling);
  const int64_t top = rows.first_input(rows.first);
  const int64_t left = columns.first_input(columns.first);
  return {.top = resampling.source.top + top,
          .left = resampling.source.left + left,
          .size = {rows.end_input(rows.end - 1) - top, columns.end_input(columns.end - 1) - left}};
}

Tensor resample(PictureView<uint8_t> picture, const Resampling& resampling) {
  const Box& window = resampling.window;
  Tensor result = empty_picture(picture.channels, window.size);
  const Axis rows = rows_of(resampling);
  const Axis columns = columns_of(resampling);
  const Filter down(rows);
  const Filter across(columns);
  auto* out = result.mutable_data<uint8_t>();
  if (Size2d(down.outputs(), across.outputs()) != window.size) std::fill_n(out, result.numel(), 0);

  const Box part = needed_part(resampling);
  picture.crop(part.top, part.left, part.size);
  const int64_t row_size = across.outputs() * picture.channels;
  std::vector<uint8_t> row(whole_blocks(row_size));
  const std::vector<uint8_t> narrowed = scale_across(picture, across, std::ssize(row));
  for (int64_t y = 0; y < down.outputs(); ++y) {
    down.apply(y, narrowed.data(), std::ssize(row), row.data());
    const int64_t first_pixel =
        (rows.first + y - window.top) * window.size.width + columns.first - window.left;
    std::copy_n(row.data(), row_size, out + first_pixel * picture.channels);
  }
  return result;
}

}  // namespace lockstep::data
