#include "cpu/conv_windows.h"

#include <algorithm>

namespace lockstep::cpu {

ConvWindows::ConvWindows(const Shape& input, const Shape& weight, const Shape& output,
                         const Conv2dOptions& options)
    : options_(options),
      input_(input[2], input[3]),
      output_(output[2], output[3]),
      kernel_(weight[2], weight[3]),
      channels_(input[1]),
      sample_rows_(input_.height + 2 * options.padding.height),
      row_floats_((input_.width + 2 * options.padding.width) * channels_) {
  taps_.reserve(kernel_.height * kernel_.width * channels_);
  for (int64_t y = 0; y < kernel_.height; ++y) {
    for (int64_t x = 0; x < kernel_.width; ++x) {
      const int64_t pixel =
          y * options.dilation.height * row_floats_ + x * options.dilation.width * channels_;
      for (int64_t channel = 0; channel < channels_; ++channel) taps_.push_back(pixel + channel);
    }
  }
}

int64_t ConvWindows::top_row(int64_t pixel) const {
  const int64_t row = pixel / output_.width;
  return row / output_.height * sample_rows_ + row % output_.height * options_.stride.height;
}

Range ConvWindows::band_of(Range pixels) const {
  return {top_row(pixels.begin),
          top_row(pixels.end - 1) + (kernel_.height - 1) * options_.dilation.height + 1};
}

Range ConvWindows::band_of_samples(Range samples) const {
  return {samples.begin * sample_rows_, samples.end * sample_rows_};
}

int64_t ConvWindows::floats_to_copy_for(int64_t pixels) const {
  if (!has_border()) return 0;
  const int64_t new_rows = divide_up(pixels - 1, output_.width);
  const int64_t new_samples = divide_up(new_rows, output_.height);
  const int64_t gap = std::max<int64_t>(sample_rows_ - output_.height * options_.stride.height, 0);
  return floats_in(band_of({0, 1})) +
         (new_rows * options_.stride.height + new_samples * gap) * row_floats_;
}

Offsets ConvWindows::corners(Range pixels, Range band) const {
  Offsets corners(pixels.size());
  const int64_t step = options_.stride.width * channels_;
  for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
    const int64_t x = pixel % output_.width;
    const int64_t end = std::min(pixel - x + output_.width, pixels.end);
    int64_t corner = (top_row(pixel) - band.begin) * row_floats_ + x * step;
    for (; pixel < end; ++pixel, corner += step) corners[pixel - pixels.begin] = corner;
  }
  return corners;
}

int64_t ConvWindows::input_rows_above(int64_t row) const {
  return row / sample_rows_ * input_.height +
         std::clamp<int64_t>(row % sample_rows_ - options_.padding.height, 0, input_.height);
}

Span ConvWindows::source_of(const float* input, Range pixels) const {
  if (are_pixels()) return {input + pixels.begin * channels_, pixels.size() * channels_};
  if (pixels.size() == 0 || options_.stride.height > kernel_.height) return {};
  const Range band = band_of(pixels);
  const Range rows{input_rows_above(band.begin), input_rows_above(band.end)};
  const int64_t floats = input_.width * channels_;
  return {input + rows.begin * floats, rows.size() * floats};
}

const float* ConvWindows::read_band(float* memory, const float* input, Range band) const {
  if (!has_border()) return input + band.begin * row_floats_;
  const int64_t floats = input_.width * channels_;
  float* filled = memory;
  for (int64_t row = band.begin; row < band.end; ++row) {
    const int64_t source = input_rows_above(row);
    if (source == input_rows_above(row + 1)) continue;
    float* target = memory + (row - band.begin) * row_floats_ + options_.padding.width * channels_;
    std::fill(filled, target, 0.0F);
    filled = std::copy_n(input + source * floats, floats, target);
  }
  std::fill(filled, memory + floats_in(band), 0.0F);
  return memory;
}

void ConvWindows::write_band(float* input, const float* memory, Range band) const {
  const int64_t floats = input_.width * channels_;
  for (int64_t row = band.begin; row < band.end; ++row) {
    const int64_t target = input_rows_above(row);
    if (target == input_rows_above(row + 1)) continue;
    std::copy_n(memory + (row - band.begin) * row_floats_ + options_.padding.width * channels_,
                floats, input + target * floats);
  }
}

}  // namespace lockstep::cpu
