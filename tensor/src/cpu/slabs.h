#pragma once

#include <vector>

#include "cpu/stencil.h"

namespace lockstep::cpu {

/// The target channels of a grouped convolution, cut into the columns of matrix products.
///
/// A slab is a part of one group if groups are wide. Narrow ones would leave most of each vector
/// empty, so there a slab is `max_lanes` channels of several groups, and the product is lanewise:
/// the band gives each lane the channels of its own group.
class Slabs {
 public:
  Slabs(int64_t source_channels, int64_t target_channels, int64_t groups, int64_t kernel_taps);

  int64_t count() const { return std::ssize(slabs_); }
  Range operator[](int64_t slab) const { return slabs_[slab]; }
  /// The widest slab, padded to whole vectors.
  int64_t width() const { return round_up(slabs_[0].size(), max_lanes); }
  bool are_lanewise() const { return lanewise_; }
  Stencil::PixelLayout pixel_layout() const { return {sources_, lanewise_ ? max_lanes : 1}; }

  /// Copies what a slab reads for a block.
  void copy_band(float* band, Images<const float> source, const Stencil& stencil,
                 const Stencil::Block& block, int64_t slab) const;

 private:
  int64_t sources_;  ///< Channels in a group.
  int64_t targets_;
  bool lanewise_;
  std::vector<Range> slabs_;
};

}  // namespace lockstep::cpu
