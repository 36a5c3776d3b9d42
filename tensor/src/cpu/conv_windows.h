#pragma once

#include <vector>

#include "lockstep/tensor/image_ops.h"

#include "cpu/gemm_operands.h"

namespace lockstep::cpu {

/// Where the windows of a convolution lie in its input.
///
/// The input is seen as one tall picture, in which the samples stand below each other, each inside
/// its border of zeros. A band is some rows of that. Output pixels are numbered through the batch.
class ConvWindows {
 public:
  ConvWindows(const Shape& input, const Shape& weight, const Shape& output,
              const Conv2dOptions& options);

  /// Without a border, a band is just a part of the input.
  bool has_border() const { return options_.padding != 0; }
  /// Whether the windows are the input's pixels, each of them once.
  bool are_pixels() const { return !has_border() && kernel_ == 1 && options_.stride == 1; }

  /// The offset of each element of a window from its corner, in the order of the weight.
  const Offsets& taps() const { return taps_; }
  /// The taps come in runs of so many, which are neighbours in the input too.
  int64_t run() const {
    return options_.dilation.width == 1 ? kernel_.width * channels_ : channels_;
  }

  /// The band that the windows of these output pixels lie in.
  Range band_of(Range pixels) const;
  Range band_of_samples(Range samples) const;
  int64_t floats_in(Range band) const { return band.size() * row_floats_; }
  /// At most, for any `pixels` neighbouring output pixels.
  int64_t floats_in_band_of(int64_t pixels) const;
  /// The offset of each window's corner in the band.
  Offsets corners(Range pixels, Range band) const;

  /// The part of the input that these windows read. Empty if they skip much of it.
  Span source_of(const float* input, Range pixels) const;
  /// Returns the band's address: in the input, or in `memory` if it needs a border.
  const float* read_band(float* memory, const float* input, Range band) const;
  void copy_band(float* memory, const float* input, Range band) const;
  /// Copies a band into the input, without the border.
  void write_band(float* input, const float* memory, Range band) const;

 private:
  int64_t top_row(int64_t pixel) const;
  /// Calls visit(offset in the band, offset in the input) for each of the input's rows in a band.
  template <typename Visit>
  void for_each_input_row(Range band, const Visit& visit) const;
  /// How many rows of the input lie above this row of the tall picture.
  int64_t input_rows_above(int64_t row) const;

  Conv2dOptions options_;
  Size2d input_;
  Size2d output_;
  Size2d kernel_;
  int64_t channels_;
  int64_t sample_rows_;
  int64_t row_floats_;
  Offsets taps_;
};

}  // namespace lockstep::cpu
