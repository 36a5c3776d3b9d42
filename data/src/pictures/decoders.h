#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "lockstep/data/picture_file.h"

#include "pictures/pixels.h"

namespace lockstep::data {

struct DecodeOptions {
  bool exif_orientation = false;
  /// Given the picture's size, names the part that will be looked at. A decoder that can save time
  /// by leaving the rest unset calls it. Neither that part nor any refusal depends on it.
  std::function<Box(Size2d)> needed_part{};
};

/// The background of a format that need not paint every pixel.
inline Pixels blank_pixels(Size2d size, int64_t painted_count, Colour colour,
                           const DecodeOptions& options) {
  const Box part = options.needed_part ? options.needed_part(size) : Box{0, 0, size};
  Pixels pixels(size.width, size.height);
  check_background(size.width * size.height - painted_count);
  pixels.fill(part, colour);
  return pixels;
}

/// Picks the decoder by the file's contents. Throws BadPicture.
Pixels read_pixels(const std::filesystem::path& path, const DecodeOptions& options);

// Each takes a whole file, gives its first picture, prints nothing, and throws Undecodable.

Pixels decode_bmp(std::string_view file, const DecodeOptions& options);
Pixels decode_gif(std::string_view file, const DecodeOptions& options);
Pixels decode_jpeg(std::string_view file, const DecodeOptions& options);
Pixels decode_png(std::string_view file, const DecodeOptions& options);
Pixels decode_pnm(std::string_view file, const DecodeOptions& options);
Pixels decode_tiff(std::string_view file, const DecodeOptions& options);
Pixels decode_webp(std::string_view file, const DecodeOptions& options);

/// The orientation in a block of EXIF data, or 1 if there is none or the block is damaged.
int exif_orientation(std::string_view exif);

}  // namespace lockstep::data
