#pragma once

#include <algorithm>
#include <array>

#include "cpu/gemm_operands.h"

/// How the Winograd convolutions cut their output into tiles, and which planes need which tiles.
namespace lockstep::cpu {

/// The tiles of a batch of output images, numbered through it.
class TileGrid {
 public:
  TileGrid(const WinogradForm& form, const Tensor& output);

  int64_t count() const { return count_; }

  /// Whether the tiles at an edge reach beyond it.
  bool has_partial_tiles() const;

  /// The rows of pixels under tiles that are `step` apart, which is about what these read or write.
  template <typename T>
  Span rows_under(Range tiles, int64_t step, const Images<T>& images) const {
    const auto start_of = [&](int64_t tile) {
      const int64_t row = divide_up(tile, tiling_.columns);
      return images.pixel(row / tiling_.rows, std::min(row % tiling_.rows * step, images.height),
                          0);
    };
    return {start_of(tiles.begin), start_of(tiles.end) - start_of(tiles.begin)};
  }

 private:
  friend class TileRows;

  const WinogradForm& form_;
  Tiling tiling_;
  int64_t count_;
  int64_t last_height_;  ///< The pixels that a tile at the bottom edge has inside the image.
  int64_t last_width_;
};

/// Where the planes keep a block of tiles.
///
/// A partial tile needs no product that adds only to pixels beyond the edge. The rows come in four
/// runs: tiles that are partial at the right, whole tiles, those that are partial at the bottom,
/// and those that are both. In this order, each plane needs one unbroken range of rows.
/// The weight's gradient adds the tiles in this order, so changing it changes bits.
class TileRows {
 public:
  TileRows(const TileGrid& grid, Range tiles);

  Range tiles() const { return tiles_; }
  /// For a transform of some of the tiles.
  TileBlock block(Range tiles, Range channels) const;
  /// Is never empty, so that a sum over these rows is always written.
  Range needed_by(int64_t plane) const;

 private:
  const TileGrid& grid_;
  Range tiles_;
  Offsets rows_;
  std::array<int64_t, 4> run_ends_{};
};

}  // namespace lockstep::cpu
