#pragma once

// Picture files, byte by byte, so that a test can make those that no encoder would.

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::testing {

/// Each value in `size` bytes, the lowest first.
std::string packed(int size, std::initializer_list<int64_t> values);

/// `table` is the palette or the masks.
std::string bmp_file(int width, int height, int bits, int compression, std::string_view table,
                     std::string_view pixels);

/// LZW codes between a clear code and an end code. A full table is cleared only if `clears`.
std::vector<int> gif_codes(const std::vector<uint8_t>& indices, int index_bits, bool clears = true);

struct Gif {
  std::string file() const;

  int screen_width = 0;
  int screen_height = 0;
  /// Three bytes for each of a power of two of colours, or none.
  std::string global_palette{};
  int background = 0;
  std::optional<int> transparent{};
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;
  bool interlaced = false;
  std::string local_palette{};
  int index_bits = 2;
  std::vector<int> codes{};
};

}  // namespace lockstep::testing
