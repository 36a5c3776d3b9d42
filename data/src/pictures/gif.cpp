// stb_image would blank transparent pixels, paint another background, and refuse a frame that has
// no palette or leaves the screen. So it is given only the frame's codes, and returns palette
// indices.

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <vector>

// Private to this file, so that a program can have an stb_image of its own.
#define STB_IMAGE_STATIC
#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_GIF
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#include <stb_image.h>

#include "lockstep/internal/check.h"

#include "formats/bytes.h"
#include "pictures/decoders.h"
#include "pictures/gif_codes.h"

namespace lockstep::data {
namespace {

using Palette = std::array<Colour, 256>;

constexpr int has_palette = 0x80;
constexpr int is_interlaced = 0x40;

std::string_view take(std::string_view& rest, size_t size) {
  if (size > rest.size()) refuse_cut_short();
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

int take_number(std::string_view& rest, size_t size) {
  return static_cast<int>(little_endian(take(rest, size)));
}

/// An empty block ends a series.
std::string_view take_block(std::string_view& rest) {
  return take(rest, take_number(rest, 1));
}

/// Colours beyond its end are black.
Palette take_palette(std::string_view& rest, int flags) {
  Palette palette{};
  for (int i = 0; i < 2 << (flags & 7); ++i) std::ranges::copy(take(rest, 3), palette[i].begin());
  return palette;
}

/// Takes what lies before the first frame. Returns the index that Pillow puts around that.
int take_extensions(std::string_view& rest) {
  constexpr int graphic_control = 0xf9;
  int surround = 0;
  for (char kind = take(rest, 1)[0]; kind != ','; kind = take(rest, 1)[0]) {
    if (kind != '!') throw Undecodable("bad GIF data: it has no frame");
    const int label = take_number(rest, 1);
    std::string_view block = take_block(rest);
    const bool transparent = label == graphic_control && block.size() >= 4 && (block[0] & 1) != 0;
    if (transparent) surround = static_cast<uint8_t>(block[3]);
    while (!block.empty()) block = take_block(rest);
  }
  return surround;
}

struct FirstFrame {
  explicit FirstFrame(std::string_view rest);

  Size2d screen{0, 0};
  Box box{0, 0, {0, 0}};
  Palette palette{};
  int surround;
  bool interlaced;
  int index_bits;
  std::string codes;
};

FirstFrame::FirstFrame(std::string_view rest) {
  take(rest, 6);  // The signature and the version.
  screen.width = take_number(rest, 2);
  screen.height = take_number(rest, 2);
  const int screen_flags = take_number(rest, 1);
  take(rest, 2);  // The background and the shape of a pixel.
  for (size_t i = 0; i < palette.size(); ++i) palette[i].fill(i);
  if ((screen_flags & has_palette) != 0) palette = take_palette(rest, screen_flags);
  surround = take_extensions(rest);

  for (int64_t* field : {&box.left, &box.top, &box.size.width, &box.size.height}) {
    *field = take_number(rest, 2);
  }
  const int flags = take_number(rest, 1);
  interlaced = (flags & is_interlaced) != 0;
  if ((flags & has_palette) != 0) palette = take_palette(rest, flags);
  index_bits = take_number(rest, 1);
  if (index_bits > 8) throw Undecodable("bad GIF data: its header is damaged");

  screen.width = std::max(screen.width, box.left + box.size.width);
  screen.height = std::max(screen.height, box.top + box.size.height);
  Pixels::check_size(box.size.width, box.size.height);
  Pixels::check_size(screen.width, screen.height);
  for (auto block = take_block(rest); !block.empty(); block = take_block(rest)) codes += block;
}

/// A whole file with the piece's pixels, in which the grey level is the index.
std::string file_of(const GifPiece& piece, int index_bits) {
  const int64_t width = std::min<int64_t>(piece.pixel_count, 1024);
  const int64_t height = (piece.pixel_count + width - 1) / width;
  const auto bytes = [](auto... values) { return std::string{static_cast<char>(values)...}; };
  const std::string size = bytes(width, width >> 8, height, height >> 8);
  std::string file = "GIF89a" + size + bytes(has_palette | (index_bits - 1), 0, 0);
  for (int i = 0; i < 1 << index_bits; ++i) file.append(3, static_cast<char>(i));
  file += bytes(',', 0, 0, 0, 0) + size + bytes(0, index_bits);
  for (size_t start = 0; start < piece.codes.size(); start += 255) {
    const std::string_view block = std::string_view(piece.codes).substr(start, 255);
    file += static_cast<char>(block.size());
    file += block;
  }
  return file + bytes(0, ';');
}

/// The frame's pixels, in the order of the file.
std::vector<uint8_t> decode_indices(const FirstFrame& frame) {
  const int64_t count = frame.box.size.width * frame.box.size.height;
  const std::vector<GifPiece> pieces = split_gif_codes(frame.codes, frame.index_bits, count);
  std::vector<uint8_t> indices(count);
  if (frame.index_bits == 0) return indices;  // No index but 0, and codes that stb_image misreads.
  int64_t done = 0;
  for (const GifPiece& piece : pieces) {
    const std::string file = file_of(piece, frame.index_bits);
    int width = 0;
    int height = 0;
    const std::unique_ptr<stbi_uc, void (*)(void*)> rgba(
        stbi_load_from_memory(reinterpret_cast<const stbi_uc*>(file.data()),
                              static_cast<int>(file.size()), &width, &height, nullptr, 4),
        stbi_image_free);
    if (!rgba) internal::fail("cannot decode a GIF picture: {}", stbi_failure_reason());
    for (int64_t i = piece.repeated; i < piece.pixel_count && done < count; ++i) {
      indices[done++] = rgba.get()[4 * i];
    }
  }
  return indices;
}

}  // namespace

Pixels decode_gif(std::string_view file, const DecodeOptions& options) {
  const FirstFrame frame(file);
  const std::vector<uint8_t> indices = decode_indices(frame);
  const Size2d size = frame.box.size;
  const bool covers = size.width == frame.screen.width && size.height == frame.screen.height;
  Pixels pixels = covers ? Pixels(size.width, size.height)
                         : blank_pixels(frame.screen, std::ssize(indices),
                                        frame.palette[frame.surround], options);

  const uint8_t* index = indices.data();
  const auto paint_pass = [&](int64_t first_row, int64_t step) {
    for (int64_t y = first_row; y < frame.box.size.height; y += step) {
      uint8_t* out = pixels.row(frame.box.top + y) + 3 * frame.box.left;
      for (int64_t x = 0; x < frame.box.size.width; ++x) {
        std::ranges::copy(frame.palette[*index++], out + 3 * x);
      }
    }
  };
  paint_pass(0, frame.interlaced ? 8 : 1);
  if (frame.interlaced) {
    for (const int64_t first_row : {4, 2, 1}) paint_pass(first_row, 2 * first_row);
  }
  return pixels;
}

}  // namespace lockstep::data
