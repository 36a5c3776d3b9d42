#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "lockstep/internal/check.h"

#include "pictures/decoders.h"
#include "pictures/tiff_stream.h"

namespace lockstep::data {
namespace {

bool pixels_reach_beyond(TIFF* tiff, uint64_t file_size) {
  const uint32_t count =
      TIFFIsTiled(tiff) != 0 ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
  for (uint32_t i = 0; i < count; ++i) {
    const uint64_t size = TIFFGetStrileByteCount(tiff, i);
    if (size == 0) return false;
    if (TIFFGetStrileOffset(tiff, i) + size > file_size) return true;
  }
  return false;
}

/// libtiff's word for a strip or a tile is "strile".
int64_t strile_size(TIFF* tiff) {
  return TIFFIsTiled(tiff) != 0 ? TIFFTileSize(tiff) : TIFFStripSize(tiff);
}

/// libtiff may clear all the room that it is given, so that doubles only as the data fills it.
bool strile_decodes(TIFF* tiff, uint32_t strile) {
  constexpr int64_t least = 1 << 20;
  const bool tiled = TIFFIsTiled(tiff) != 0;
  const int64_t whole = strile_size(tiff);
  // Some codecs give only whole rows, or fours of them, but none of those has rows this long.
  int64_t size = std::min(tiled ? TIFFVTileSize(tiff, 4) : TIFFVStripSize(tiff, 4), whole);
  if (size < 1 || size > 32 * least) size = least;
  while (size < least) size *= 2;
  for (;; size *= 2) {
    size = std::min(size, whole);
    const std::unique_ptr<void, void (*)(void*)> room(std::malloc(size), std::free);
    internal::require(room != nullptr, "out of memory for a TIFF picture");
    const auto decode = tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
    if (decode(tiff, strile, room.get(), size) < 0) return false;
    if (size == whole) return true;
  }
}

int plane_count(const TIFFRGBAImage& image) {
  if (image.isContig != 0) return 1;
  const bool one_colour =
      image.photometric <= PHOTOMETRIC_MINISBLACK || image.photometric == PHOTOMETRIC_PALETTE;
  return (one_colour ? 1 : 3) + (image.alpha != 0 ? 1 : 0);
}

/// Whether every strile that `image` will read decodes. Its handle is left as it was.
bool rehearse_tiff(TiffStream& stream, const TIFFRGBAImage& image) {
  const TiffStream::Handle handle = stream.open(true);
  TIFF* tiff = handle.get();
  if (tiff == nullptr) return false;
  uint16_t compression = 0;
  TIFFGetField(tiff, TIFFTAG_COMPRESSION, &compression);
  if (compression == COMPRESSION_JPEG && image.isContig != 0) {
    TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);  // As in `image`.
  }
  // A predictor would demand whole rows.
  if (const TIFFField* field = TIFFFindField(tiff, TIFFTAG_PREDICTOR, TIFF_ANY);
      field != nullptr && TIFFFieldPassCount(field) == 0) {
    TIFFSetField(tiff, TIFFTAG_PREDICTOR, PREDICTOR_NONE);
  }

  const bool tiled = TIFFIsTiled(tiff) != 0;
  uint32_t width = image.width;
  uint32_t height = image.height;
  if (tiled) TIFFGetField(tiff, TIFFTAG_TILEWIDTH, &width);
  TIFFGetField(tiff, tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, &height);
  if (width == 0 || height == 0) return false;
  for (int plane = 0; plane < plane_count(image); ++plane) {
    for (int64_t y = 0; y < image.height; y += height) {
      for (int64_t x = 0; x < image.width; x += width) {
        const uint32_t strile =
            tiled ? TIFFComputeTile(tiff, x, y, 0, plane) : TIFFComputeStrip(tiff, y, plane);
        if (!strile_decodes(tiff, strile)) return false;
      }
    }
  }
  return true;
}

/// Replaces libtiff's routines for grey, which lose their place in a tile at the right edge.
void put_grey(TIFFRGBAImage* image, uint32_t* out, uint32_t /*left*/, uint32_t /*top*/,
              uint32_t width, uint32_t height, int32_t in_skip, int32_t out_skip,
              unsigned char* in) {  // NOLINT(readability-non-const-parameter): libtiff's type.
  const auto level = [image, in](int64_t sample) -> uint32_t {
    if (image->bitspersample == 8) return in[sample];
    uint16_t deep = 0;
    std::memcpy(&deep, in + 2 * sample, sizeof deep);
    return deep >> 8;
  };
  const uint32_t inversion = image->photometric == PHOTOMETRIC_MINISWHITE ? 255 : 0;
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const int64_t sample = (y * (int64_t{width} + in_skip) + x) * image->samplesperpixel;
      const uint32_t alpha = image->samplesperpixel > 1 ? level(sample + 1) : 255;
      out[y * (int64_t{width} + out_skip) + x] = (level(sample) ^ inversion) * 0x010101 | alpha
                                                                                              << 24;
    }
  }
}

/// libtiff multiplies colours by alpha unless it is told that they already are. Returns whether
/// they really are.
bool keep_stored_colours(TIFF* tiff) {
  uint16_t count = 0;
  const uint16_t* stored = nullptr;
  if (TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &stored) == 0 || count == 0) return false;
  if (stored[0] != EXTRASAMPLE_UNASSALPHA) return stored[0] == EXTRASAMPLE_ASSOCALPHA;
  std::vector<uint16_t> kinds(stored, stored + count);
  kinds[0] = EXTRASAMPLE_ASSOCALPHA;
  TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, count, kinds.data());
  return false;
}

void drop_alpha(const uint32_t* raster, int64_t count, bool premultiplied, uint8_t* out) {
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t alpha = TIFFGetA(raster[i]);
    for (const uint32_t level : {TIFFGetR(raster[i]), TIFFGetG(raster[i]), TIFFGetB(raster[i])}) {
      *out++ = premultiplied && alpha > 0 ? std::min(level * 255 / alpha, 255U) : level;
    }
  }
}

}  // namespace

Pixels decode_tiff(std::string_view file, const DecodeOptions& /*options*/) {
  TiffStream stream(file);
  // Only reading shows a tag beyond the end, but libtiff 4.5 refuses some tiles unless it maps.
  if (!stream.open(false) || stream.overrun) stream.refuse();
  const TiffStream::Handle tiff = stream.open(true);
  if (!tiff) stream.refuse();
  const bool premultiplied = keep_stored_colours(tiff.get());

  TIFFRGBAImage image{};
  TiffStream::Message message{};
  if (TIFFRGBAImageBegin(&image, tiff.get(), 1, message.data()) == 0) {
    stream.first_error = message;
    stream.refuse();
  }
  const std::unique_ptr<TIFFRGBAImage, void (*)(TIFFRGBAImage*)> end(&image, TIFFRGBAImageEnd);
  Pixels pixels(image.width, image.height);
  // Pillow always turns a TIFF, as the orientation is a part of this format.
  if (image.orientation >= 1 && image.orientation <= 8) pixels.orientation = image.orientation;
  image.req_orientation = image.orientation;
  const bool grey = image.photometric <= PHOTOMETRIC_MINISBLACK;
  if (grey && image.isContig != 0 && image.bitspersample >= 8) image.put.contig = put_grey;

  const int64_t count = int64_t{image.width} * image.height;
  const int64_t buffer_size = strile_size(tiff.get());
  if (buffer_size > TiffStream::largest_buffer) {
    throw Undecodable(fmt::format("bad TIFF data: a strip or tile has more than {} GiB",
                                  TiffStream::largest_buffer >> 30));
  }
  const std::unique_ptr<uint32_t, void (*)(void*)> raster(
      static_cast<uint32_t*>(std::calloc(count, sizeof(uint32_t))), std::free);
  internal::require(raster != nullptr, "out of memory for a TIFF picture");
  if ((needs_rehearsal(std::max(count, buffer_size / 3), file) && !rehearse_tiff(stream, image)) ||
      TIFFRGBAImageGet(&image, raster.get(), image.width, image.height) == 0) {
    stream.overrun = pixels_reach_beyond(tiff.get(), file.size());
    stream.refuse();
  }
  drop_alpha(raster.get(), count, premultiplied, pixels.row(0));
  return pixels;
}

}  // namespace lockstep::data
