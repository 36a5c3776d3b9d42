#pragma once

#include <vector>

#include "lockstep/tensor/image_ops.h"

#include "cpu/gemm_operands.h"

namespace lockstep::cpu {

/// Which pixels of a source each pixel of a target sums: the output's from the input, or those of
/// the input's gradient from the output's gradient.
///
/// The target is cut into blocks, which are whole samples or some rows of one. The source of a
/// block is copied into a band, with its border of zeros. So one set of tables serves all blocks.
class Stencil {
 public:
  enum class Direction { forward, backward };

  struct Block {
    Range samples;
    Range rows;
  };

  /// The pixels of a block that use the same taps of the kernel. Forward, that is all of them.
  /// Backward, there is a phase for each remainder of the row and the column by the stride.
  struct Phase {
    std::vector<int64_t> kernel_taps;
    Offsets taps;     ///< From a corner, in the band: each channel of each of `kernel_taps`.
    Offsets corners;  ///< Of each pixel, in the band.
    Offsets targets;  ///< Of each pixel, from the start of the block.
  };

  /// How a band holds a pixel.
  struct PixelLayout {
    int64_t channels;
    int64_t channel_floats;

    int64_t floats() const { return round_up(channels * channel_floats, max_lanes); }
  };

  Stencil(Direction direction, const Shape& source, const Shape& target, Size2d kernel,
          const Conv2dOptions& options, PixelLayout pixel);

  int64_t block_count() const { return samples_.count() * rows_.count(); }
  /// The first is the largest.
  Block block(int64_t index) const {
    return {samples_[index / rows_.count()], rows_[index % rows_.count()]};
  }

  const std::vector<Phase>& phases() const { return phases_; }
  /// How many of a phase's pixels this block has.
  int64_t pixels_in(const Block& block, const Phase& phase) const;

  Range band_rows(const Block& block) const { return y_.source_of(block.rows); }
  Range band_columns() const { return x_.source_of({0, target_[3]}); }
  int64_t band_floats() const;

  /// Where a block lies in the target, and what it reads of the source, in floats.
  Range target_floats(const Block& block) const;
  Range source_floats(const Block& block) const;

 private:
  /// Along an axis, tap k of position p lies at (p x step + shift + k x spacing) / period in the
  /// source, if that is a whole number.
  struct Axis {
    Axis(Direction direction, Size2d kernel_size, const Conv2dOptions& options,
         int64_t Size2d::* side);

    int64_t scaled_source(int64_t position, int64_t tap) const {
      return position * step + shift + tap * spacing;
    }
    /// It may reach beyond the source.
    Range source_of(Range positions) const;

    int64_t kernel;
    int64_t step;
    int64_t shift;
    int64_t spacing;
    int64_t period = 1;
  };

  Phase phase_at(int64_t top, int64_t left) const;

  Shape source_;
  Shape target_;
  PixelLayout pixel_;
  Axis y_;
  Axis x_;
  Pieces rows_;
  Pieces samples_;
  std::vector<Phase> phases_;
};

}  // namespace lockstep::cpu
