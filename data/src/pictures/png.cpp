#include <algorithm>

#include <png.h>

#include "lockstep/internal/check.h"

#include "formats/bytes.h"
#include "pictures/decoders.h"

namespace lockstep::data {
namespace {

// libpng's handler must not return. An exception passes through its frames as longjmp would.
[[noreturn]] void throw_error(png_structp /*png*/, const char* message) {
  throw Undecodable(fmt::format("bad PNG data: {}", message));
}

void ignore_warning(png_structp /*png*/, const char* /*message*/) {}

void read_bytes(png_structp png, png_bytep out, size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > rest.size()) refuse_cut_short();
  std::copy_n(rest.begin(), count, out);
  rest.remove_prefix(count);
}

struct Reader {
  explicit Reader(std::string_view file) : rest(file) {}
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }

  void read_header() {
    internal::require(info != nullptr, "out of memory for a PNG picture");
    png_set_read_fn(png, &rest, read_bytes);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    // Text and colour profiles change no pixel, and may unpack to any size.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png, info);
  }

  /// Drops them if there is nowhere to put them.
  void read_rows(Pixels* pixels) const {
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t y = 0; y < height(); ++y) {
        png_read_row(png, pixels != nullptr ? pixels->row(y) : nullptr, nullptr);
      }
    }
  }

  int64_t width() const { return png_get_image_width(png, info); }
  int64_t height() const { return png_get_image_height(png, info); }

  std::string_view rest;
  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, throw_error, ignore_warning);
  png_infop info = png_create_info_struct(png);
};

void rehearse_png(std::string_view file) {
  constexpr size_t best_deflate_ratio = 1032;
  Reader reader(file);
  reader.read_header();
  // libpng clears its rows before it reads any, and one row may be the whole picture.
  if (png_get_rowbytes(reader.png, reader.info) > best_deflate_ratio * reader.rest.size()) {
    refuse_cut_short();
  }
  reader.read_rows(nullptr);
}

/// The chunk may follow the pixels, where libpng stops.
std::string_view exif_chunk(std::string_view file) {
  for (size_t start = 8; start + 8 <= file.size();) {
    const uint64_t size = big_endian(file.substr(start, 4));
    if (file.substr(start + 4, 4) == "eXIf") return file.substr(start + 8, size);
    start += size + 12;
  }
  return {};
}

}  // namespace

Pixels decode_png(std::string_view file, const DecodeOptions& options) {
  Reader reader(file);
  reader.read_header();
  Pixels pixels(reader.width(), reader.height());
  if (needs_rehearsal(reader.width() * reader.height(), file)) rehearse_png(file);

  png_set_expand(reader.png);
  png_set_strip_16(reader.png);
  png_set_strip_alpha(reader.png);
  png_set_gray_to_rgb(reader.png);
  reader.read_rows(&pixels);
  if (options.exif_orientation) pixels.orientation = exif_orientation(exif_chunk(file));
  return pixels;
}

}  // namespace lockstep::data
