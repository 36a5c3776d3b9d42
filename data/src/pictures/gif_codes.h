#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::data {

/// LZW codes that stb_image can decode by themselves.
struct GifPiece {
  /// Packed as in a file, but not yet cut into blocks.
  std::string codes;
  int64_t pixel_count = 0;
  /// How many of the first pixels only serve to build the table again.
  int64_t repeated = 0;
};

/// Checks that a frame's codes give `pixel_count` pixels, and rewrites them for stb_image. By
/// itself that would make up missing pixels, and refuse files that other decoders take: those with
/// no clear code at the start, with rubbish after the last pixel, or that go on long with a full
/// table. Throws Undecodable.
std::vector<GifPiece> split_gif_codes(std::string_view codes, int index_bits, int64_t pixel_count);

}  // namespace lockstep::data
