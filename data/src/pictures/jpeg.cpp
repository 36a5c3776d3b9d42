#include <algorithm>
#include <array>
#include <cstdio>
#include <string>
#include <vector>

#include <jpeglib.h>
// This needs jpeglib.h first.
#include <jerror.h>

#include "lockstep/internal/check.h"

#include "formats/bytes.h"
#include "pictures/decoders.h"

#ifndef LIBJPEG_TURBO_VERSION
#error "Lockstep needs libjpeg-turbo, and this is another libjpeg"
#endif

namespace lockstep::data {
namespace {

constexpr int exif_marker = JPEG_APP0 + 1;
/// Encoders write about ten. Each costs a pass over the picture, however few bytes it has.
constexpr int most_scans = 500;

// libjpeg's handlers must not return. An exception passes through its frames as longjmp would.
[[noreturn]] void throw_error(j_common_ptr jpeg) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  jpeg->err->format_message(jpeg, message.data());
  internal::require(jpeg->err->msg_code != JERR_OUT_OF_MEMORY, "out of memory for a JPEG picture");
  throw Undecodable(fmt::format("bad JPEG data: {}", message.data()));
}

/// Pillow passes over the other warnings, and ImageNet has files that cause them.
void on_warning(j_common_ptr jpeg, int /*level*/) {
  if (jpeg->err->msg_code == JWRN_JPEG_EOF) refuse_cut_short();
}

void limit_scans(j_common_ptr jpeg) {
  if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > most_scans) {
    throw Undecodable(fmt::format("bad JPEG data: more than {} scans", most_scans));
  }
}

struct Decompressor : jpeg_decompress_struct {
  Decompressor() : jpeg_decompress_struct{} {
    err = jpeg_std_error(&errors);
    errors.error_exit = throw_error;
    errors.emit_message = on_warning;
    jpeg_create_decompress(this);
    monitor.progress_monitor = limit_scans;
    progress = &monitor;
  }
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  ~Decompressor() { jpeg_destroy_decompress(this); }

  jpeg_error_mgr errors{};
  jpeg_progress_mgr monitor{};
};

int orientation_of(const Decompressor& jpeg) {
  for (const auto* marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with("Exif")) return exif_orientation(data);
  }
  return 1;
}

/// Where the frame header gives the height and width, in a file whose header libjpeg has taken.
size_t offset_of_size(std::string_view file) {
  for (size_t i = 0;;) {
    i = file.find_first_not_of('\xff', file.find('\xff', i));
    const auto code = static_cast<uint8_t>(file.at(i++));
    const bool has_tables = code == 0xc4 || code == 0xcc;
    if (code >> 4 == 0xc && !has_tables) return i + 3;
    const bool has_length = code > 1 && (code < JPEG_RST0 || code > JPEG_EOI);
    if (has_length) i += big_endian(file.substr(i, 2));
  }
}

/// libjpeg makes up the pixels that a scan lacks, and only then meets the marker that gets the file
/// refused. A copy that claims a single pixel has the same markers.
void rehearse_jpeg(std::string_view file) {
  std::string copy(file);
  copy.replace(offset_of_size(file), 4, {0, 1, 0, 1});
  Decompressor jpeg;
  jpeg_mem_src(&jpeg, reinterpret_cast<const uint8_t*>(copy.data()), copy.size());
  jpeg_read_header(&jpeg, TRUE);
  try {
    jpeg_read_coefficients(&jpeg);
  } catch (const Undecodable&) {
    // The search for a restart marker passes over unknown ones, but only inside the picture.
    if (jpeg.restart_interval == 0 || jpeg.errors.msg_code != JERR_UNKNOWN_MARKER) throw;
  }
}

/// Whether only coded pixels lie between the header and the end marker. Nothing in those can get a
/// file refused, so stopping early hides no fault.
bool is_one_whole_scan(Decompressor& jpeg) {
  if (jpeg_has_multiple_scans(&jpeg) != FALSE || jpeg.arith_code != FALSE) return false;
  const std::string_view rest(reinterpret_cast<const char*>(jpeg.src->next_input_byte),
                              jpeg.src->bytes_in_buffer);
  for (size_t i = rest.find('\xff'); i < rest.size() - 1; i = rest.find('\xff', i + 1)) {
    const auto code = static_cast<uint8_t>(rest[i + 1]);
    const bool restarts = jpeg.restart_interval > 0 && code >= JPEG_RST0 && code < JPEG_RST0 + 8;
    if (code != 0 && !restarts) return code == JPEG_EOI;
  }
  return false;
}

/// Reads up to `end_row`, putting each row's pixels from `left` on.
void read_rows(Decompressor& jpeg, Pixels& pixels, int64_t left, int64_t end_row) {
  std::array<JSAMPROW, 16> rows{};
  while (jpeg.output_scanline < end_row) {
    const int64_t count = std::min(std::ssize(rows), end_row - jpeg.output_scanline);
    for (int64_t i = 0; i < count; ++i) rows[i] = pixels.row(jpeg.output_scanline + i) + 3 * left;
    jpeg_read_scanlines(&jpeg, rows.data(), count);
  }
}

void read_part(Decompressor& jpeg, Pixels& pixels, const Box& part) {
  // Colour is interpolated from its neighbours, so pixels next to a cut differ from the whole's.
  constexpr int64_t margin = 8;
  auto left = static_cast<JDIMENSION>(std::max<int64_t>(part.left - margin, 0));
  auto width = static_cast<JDIMENSION>(
      std::min<int64_t>(part.left + part.size.width + margin, jpeg.output_width) - left);
  jpeg_crop_scanline(&jpeg, &left, &width);
  // Whole rows of blocks: the library's other ways of skipping have had faults.
  const int64_t block_rows = int64_t{DCTSIZE} * jpeg.max_v_samp_factor;
  const int64_t skipped = std::max<int64_t>(part.top - 2, 0) / block_rows * block_rows;
  if (skipped > 0) jpeg_skip_scanlines(&jpeg, skipped);
  read_rows(jpeg, pixels, left, part.top + part.size.height);
}

/// Like Pillow, this takes the inks to be stored inverted, as Adobe's programs do.
void read_cmyk(Decompressor& jpeg, Pixels& pixels) {
  std::vector<uint8_t> inks(size_t{4} * jpeg.output_width);
  while (jpeg.output_scanline < jpeg.output_height) {
    uint8_t* out = pixels.row(jpeg.output_scanline);
    JSAMPROW row = inks.data();
    jpeg_read_scanlines(&jpeg, &row, 1);
    for (size_t x = 0; x < inks.size(); x += 4) {
      for (size_t c = 0; c < 3; ++c) *out++ = (inks[x + c] * inks[x + 3] + 127) / 255;
    }
  }
}

}  // namespace

Pixels decode_jpeg(std::string_view file, const DecodeOptions& options) {
  Decompressor jpeg;
  jpeg_mem_src(&jpeg, reinterpret_cast<const uint8_t*>(file.data()), file.size());
  if (options.exif_orientation) jpeg_save_markers(&jpeg, exif_marker, 0xffff);
  jpeg_read_header(&jpeg, TRUE);
  Pixels pixels(jpeg.image_width, jpeg.image_height);
  if (needs_rehearsal(int64_t{jpeg.image_width} * jpeg.image_height, file)) rehearse_jpeg(file);
  pixels.orientation = orientation_of(jpeg);

  const bool cmyk = jpeg.num_components == 4;
  const bool in_part =
      options.needed_part && !cmyk && pixels.orientation == 1 && is_one_whole_scan(jpeg);
  jpeg.out_color_space = cmyk ? JCS_CMYK : JCS_RGB;
  jpeg_start_decompress(&jpeg);
  if (in_part) {
    read_part(jpeg, pixels, options.needed_part({jpeg.image_height, jpeg.image_width}));
    return pixels;
  }
  if (cmyk) {
    read_cmyk(jpeg, pixels);
  } else {
    read_rows(jpeg, pixels, 0, jpeg.output_height);
  }
  jpeg_finish_decompress(&jpeg);
  return pixels;
}

}  // namespace lockstep::data
