#include "cpu/winograd_tiles.h"

#include <algorithm>
#include <numeric>

namespace lockstep::cpu {
namespace {

enum TileRun : uint8_t { right, whole, bottom, corner };

}  // namespace

TileGrid::TileGrid(const WinogradForm& form, const Tensor& output)
    : form_(form),
      tiling_{divide_up(output.size(2), form.output_step),
              divide_up(output.size(3), form.output_step)},
      count_(output.size(0) * tiling_.rows * tiling_.columns),
      last_height_((output.size(2) - 1) % form.output_step + 1),
      last_width_((output.size(3) - 1) % form.output_step + 1) {}

bool TileGrid::has_partial_tiles() const {
  return std::min(last_height_, last_width_) < form_.output_step;
}

TileRows::TileRows(const TileGrid& grid, Range tiles)
    : grid_(grid), tiles_(tiles), rows_(tiles.size()) {
  const int64_t rows = grid.tiling_.rows;
  const int64_t columns = grid.tiling_.columns;
  const int64_t side = grid.form_.output_step;
  const auto run_of = [&](int64_t tile) {
    const bool is_right = grid.last_width_ < side && tile % columns == columns - 1;
    const bool is_bottom = grid.last_height_ < side && tile / columns % rows == rows - 1;
    if (is_bottom) return is_right ? corner : bottom;
    return is_right ? right : whole;
  };
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) ++run_ends_[run_of(tile)];
  std::exclusive_scan(run_ends_.begin(), run_ends_.end(), run_ends_.begin(), int64_t{0});
  for (int64_t i = 0; i < tiles.size(); ++i) rows_[i] = run_ends_[run_of(tiles.begin + i)]++;
}

TileBlock TileRows::block(Range tiles, Range channels) const {
  return {grid_.tiling_, tiles, &rows_[tiles.begin - tiles_.begin], channels};
}

Range TileRows::needed_by(int64_t plane) const {
  const WinogradForm& form = grid_.form_;
  // The transforms transpose, so a plane's number has the point along x first.
  const bool needs_right = form.first_outputs[plane / form.points] < grid_.last_width_;
  const bool needs_bottom = form.first_outputs[plane % form.points] < grid_.last_height_;
  const TileRun last_at_bottom = needs_right ? corner : bottom;
  const Range rows{needs_right ? 0 : run_ends_[right],
                   run_ends_[needs_bottom ? last_at_bottom : whole]};
  return rows.size() > 0 ? rows : Range{0, 1};
}

}  // namespace lockstep::cpu
