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

int64_t ConvWindows::floats_in_band_of(int64_t pixels) const {
  const int64_t new_rows = divide_up(pixels - 1, output_.width);
  const int64_t new_samples = divide_up(new_rows, output_.height);
  const int64_t gap = std::max<int64_t>(sample_rows_ - output_.height * options_.stride.height, 0);
  return floats_in(band_of({0, 1})) +
         (new_rows * options_.stride.height + new_samples * gap) * row_floats_;
}

Offsets ConvWindows::corners(Range pixels, Range band) const {
  Offsets corners(pixels.size());
  const int64_t step = options_.stride.width * channels_;
  int64_t x = pixels.begin % output_.width;
  int64_t y = pixels.begin / output_.width % output_.height;
  int64_t top = top_row(pixels.begin) - band.begin;
  for (auto corner = corners.begin(); corner != corners.end(); x = 0) {
    const auto end = corner + std::min(output_.width - x, corners.end() - corner);
    for (int64_t offset = top * row_floats_ + x * step; corner != end; offset += step) {
      *corner++ = offset;
    }
    top += options_.stride.height;
    if (++y < output_.height) continue;
    y = 0;
    top += sample_rows_ - output_.height * options_.stride.height;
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

template <typename Visit>
void ConvWindows::for_each_input_row(Range band, const Visit& visit) const {
  const int64_t floats = input_.width * channels_;
  const Range rows{input_rows_above(band.begin), input_rows_above(band.end)};
  for (int64_t row = rows.begin; row < rows.end;) {
    const int64_t sample = row / input_.height;
    const int64_t border_rows = (2 * sample + 1) * options_.padding.height;
    for (; row < std::min((sample + 1) * input_.height, rows.end); ++row) {
      visit((row + border_rows - band.begin) * row_floats_ + options_.padding.width * channels_,
            row * floats);
    }
  }
}

const float* ConvWindows::read_band(float* memory, const float* input, Range band) const {
  if (!has_border()) return input + band.begin * row_floats_;
  copy_band(memory, input, band);
  return memory;
}

void ConvWindows::copy_band(float* memory, const float* input, Range band) const {
  float* filled = memory;
  for_each_input_row(band, [&](int64_t in_band, int64_t in_input) {
    std::fill(filled, memory + in_band, 0.0F);
    filled = std::copy_n(input + in_input, input_.width * channels_, memory + in_band);
  });
  std::fill(filled, memory + floats_in(band), 0.0F);
}

void ConvWindows::write_band(float* input, const float* memory, Range band) const {
  for_each_input_row(band, [&](int64_t in_band, int64_t in_input) {
    std::copy_n(memory + in_band, input_.width * channels_, input + in_input);
  });
}

}  // namespace lockstep::cpu
