#include "cpu/slabs.h"

#include <algorithm>
#include <array>

namespace lockstep::cpu {

Slabs::Slabs(int64_t source_channels, int64_t target_channels, int64_t groups, int64_t kernel_taps)
    : sources_(source_channels / groups),
      targets_(target_channels / groups),
      // Sources that outnumber the targets are slow to spread, which only many taps repay.
      lanewise_(4 * targets_ <= max_lanes && sources_ <= std::max(targets_, kernel_taps)) {
  const Pieces wholes(target_channels, lanewise_ ? target_channels : targets_);
  const int64_t widest =
      lanewise_ ? max_lanes : round_up(even_pieces(targets_, panel_width).piece_size, max_lanes);
  for (int64_t whole = 0; whole < wholes.count(); ++whole) {
    const Pieces parts(wholes[whole], widest);
    for (int64_t part = 0; part < parts.count(); ++part) slabs_.push_back(parts[part]);
  }
}

void Slabs::copy_band(float* band, Images<const float> source, const Stencil& stencil,
                      const Stencil::Block& block, int64_t slab) const {
  const Range targets = slabs_[slab];
  const int64_t group = targets.begin / targets_;
  Band wanted{.images = source,
              .samples = block.samples,
              .rows = stencil.band_rows(block),
              .columns = stencil.band_columns(),
              .channels = {group * sources_, (group + 1) * sources_},
              .lane_offsets = nullptr};
  std::array<int32_t, max_lanes> lane_offsets{};
  if (sources_ == 1 && targets_ == 1) {
    wanted.channels = targets;  // Each is in its lane already.
  } else if (lanewise_) {
    for (int64_t lane = 0; lane < max_lanes; ++lane) {
      const int64_t target = std::min(targets.begin + lane, targets.end - 1);
      lane_offsets[lane] = static_cast<int32_t>((target / targets_ - group) * sources_);
    }
    wanted.lane_offsets = lane_offsets.data();
  }
  kernels().copy_band({band, pixel_layout().floats()}, wanted);
}

}  // namespace lockstep::cpu
