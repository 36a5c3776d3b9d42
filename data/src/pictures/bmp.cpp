#include <algorithm>
#include <array>
#include <bit>

#include <fmt/format.h>

#include "formats/bytes.h"
#include "pictures/decoders.h"

namespace lockstep::data {
namespace {

enum class Compression : uint32_t { none = 0, runs8 = 1, runs4 = 2, masks = 3, alpha_masks = 6 };

std::string_view bytes_at(std::string_view file, uint64_t offset, uint64_t size) {
  if (offset + size > file.size()) refuse_cut_short();
  return file.substr(offset, size);
}

uint32_t number_at(std::string_view file, uint64_t offset, uint64_t size) {
  return little_endian(bytes_at(file, offset, size));
}

struct Header {
  explicit Header(std::string_view file);

  /// Returns where the palette ends.
  uint64_t read_palette(std::string_view file, uint64_t start, bool os2);
  bool has_runs() const {
    return (compression == Compression::runs8 && bits == 8) ||
           (compression == Compression::runs4 && bits == 4);
  }
  /// Rows are counted as they are stored.
  uint8_t* row_of(Pixels& pixels, int64_t y) const {
    return pixels.row(top_down ? y : height - 1 - y);
  }

  int64_t width;
  int64_t height;
  bool top_down;
  uint32_t bits;
  Compression compression = Compression::none;
  uint64_t first_pixel;
  std::array<Colour, 256> palette{};
  std::array<uint32_t, 3> masks{0xff0000, 0xff00, 0xff};
};

Header::Header(std::string_view file) : first_pixel(number_at(file, 10, 4)) {
  const uint64_t size = number_at(file, 14, 4);
  const bool os2 = size == 12;
  if (!os2 && (size < 40 || size > 124)) throw Undecodable("bad BMP data: its header is damaged");
  width = os2 ? number_at(file, 18, 2) : sign_extend(number_at(file, 18, 4), 4);
  height = os2 ? number_at(file, 20, 2) : sign_extend(number_at(file, 22, 4), 4);
  top_down = height < 0;
  height = std::abs(height);
  bits = number_at(file, os2 ? 24 : 28, 2);
  if (!os2) compression = Compression{number_at(file, 30, 4)};

  const bool has_masks =
      bits > 8 && (compression == Compression::masks || compression == Compression::alpha_masks);
  const bool known_depth = bits == 24 || (bits <= 32 && std::has_single_bit(bits));
  if (!known_depth || (compression != Compression::none && !has_masks && !has_runs())) {
    throw Undecodable(fmt::format("BMP data of {} bits with compression {} is not supported", bits,
                                  static_cast<uint32_t>(compression)));
  }
  if (bits == 16) masks = {0x7c00, 0x3e0, 0x1f};
  if (has_masks) masks = {number_at(file, 54, 4), number_at(file, 58, 4), number_at(file, 62, 4)};

  const uint64_t end = read_palette(file, 14 + size, os2);
  // Some writers leave the offset at zero, or forget the palette in it.
  if (first_pixel <= 14 + size) first_pixel = end;
}

uint64_t Header::read_palette(std::string_view file, uint64_t start, bool os2) {
  if (bits > 8) return start;
  const uint32_t used = os2 ? 0 : number_at(file, 46, 4);
  const uint64_t colours = used == 0 ? 1U << bits : std::min(used, 256U);
  const uint64_t entry_size = os2 ? 3 : 4;
  for (uint64_t i = 0; i < colours; ++i) {
    std::ranges::reverse_copy(bytes_at(file, start + i * entry_size, 3), palette[i].begin());
  }
  return start + colours * entry_size;
}

/// The i-th of the palette indices that are packed into `bytes`.
unsigned index_at(std::string_view bytes, int64_t i, uint32_t bits) {
  const auto byte = static_cast<uint8_t>(bytes[i * bits / 8]);
  return byte >> (8 - bits - i * bits % 8) & ((1U << bits) - 1);
}

uint8_t level_of(uint32_t pixel, uint32_t mask) {
  return mask == 0 ? 0 : uint64_t{pixel & mask} * 255 / mask;
}

Pixels read_rows(const Header& header, std::string_view file) {
  const int64_t row_size = (header.width * header.bits + 7) / 8;
  const int64_t stride = (row_size + 3) / 4 * 4;
  const std::string_view rows =
      bytes_at(file, header.first_pixel, (header.height - 1) * stride + row_size);
  Pixels pixels(header.width, header.height);
  const int64_t pixel_size = header.bits / 8;
  for (int64_t y = 0; y < header.height; ++y) {
    const std::string_view row = rows.substr(y * stride, row_size);
    uint8_t* out = header.row_of(pixels, y);
    for (int64_t x = 0; x < header.width; ++x, out += 3) {
      if (header.bits <= 8) {
        std::ranges::copy(header.palette[index_at(row, x, header.bits)], out);
      } else if (header.bits == 24) {
        std::ranges::reverse_copy(row.substr(3 * x, 3), out);
      } else {
        const uint32_t pixel = number_at(row, x * pixel_size, pixel_size);
        for (size_t c = 0; c < 3; ++c) out[c] = level_of(pixel, header.masks[c]);
      }
    }
  }
  return pixels;
}

/// Calls `visit(x, y, bytes, count)` for each run, which repeats its bytes for `count` pixels.
template <typename Visit>
void for_each_run(const Header& header, std::string_view file, const Visit& visit) {
  enum Escape { end_of_row, end_of_picture, jump };
  uint64_t offset = header.first_pixel;
  const auto take = [&](uint64_t size) { return bytes_at(file, (offset += size) - size, size); };
  const auto take_byte = [&]() -> int64_t { return static_cast<uint8_t>(take(1)[0]); };
  int64_t x = 0;
  int64_t y = 0;
  const auto run = [&](std::string_view bytes, int64_t count) {
    if (x < header.width) visit(x, y, bytes, std::min(count, header.width - x));
    x += count;
  };

  while (y < header.height) {
    if (const int64_t count = take_byte(); count > 0) {
      run(take(1), count);
      continue;
    }
    const int64_t code = take_byte();
    if (code == end_of_picture) return;
    if (code == end_of_row) {
      x = 0;
      ++y;
    } else if (code == jump) {
      x += take_byte();
      y += take_byte();
    } else {
      run(take((code * header.bits + 15) / 16 * 2), code);
    }
  }
}

Pixels read_runs(const Header& header, std::string_view file, const DecodeOptions& options) {
  // A file that is cut short must be refused before the background is painted.
  int64_t painted = 0;
  for_each_run(header, file, [&](auto, auto, auto, int64_t count) { painted += count; });
  Pixels pixels = blank_pixels({header.height, header.width}, painted, header.palette[0], options);
  for_each_run(header, file, [&](int64_t x, int64_t y, std::string_view bytes, int64_t count) {
    const int64_t period = std::ssize(bytes) * 8 / header.bits;
    uint8_t* out = header.row_of(pixels, y) + 3 * x;
    for (int64_t i = 0; i < count; ++i) {
      std::ranges::copy(header.palette[index_at(bytes, i % period, header.bits)], out + 3 * i);
    }
  });
  return pixels;
}

}  // namespace

Pixels decode_bmp(std::string_view file, const DecodeOptions& options) {
  const Header header(file);
  Pixels::check_size(header.width, header.height);
  return header.has_runs() ? read_runs(header, file, options) : read_rows(header, file);
}

}  // namespace lockstep::data
