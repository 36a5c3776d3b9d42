#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <memory>
#include <vector>

#include <tiffio.h>

#include "lockstep/internal/check.h"

#include "pictures/decoders.h"

namespace lockstep::data {
namespace {

using Message = std::array<char, 1024>;

struct Stream {
  [[noreturn]] void refuse() const {
    if (overrun) refuse_cut_short();
    throw Undecodable(fmt::format("bad or unsupported TIFF data: {}", first_error.data()));
  }

  std::string_view file;
  uint64_t position = 0;
  /// libtiff only warns of a tag that lies beyond the end, and then guesses its value.
  bool overrun = false;
  Message first_error{};
};

tmsize_t read_bytes(thandle_t handle, void* out, tmsize_t count) {
  auto& stream = *static_cast<Stream*>(handle);
  const size_t start = std::min<uint64_t>(stream.position, stream.file.size());
  const auto copied =
      static_cast<tmsize_t>(stream.file.copy(static_cast<char*>(out), count, start));
  stream.position += copied;
  if (copied < count) stream.overrun = true;
  return copied;
}

toff_t size_of_file(thandle_t handle) {
  return static_cast<Stream*>(handle)->file.size();
}

toff_t seek(thandle_t handle, toff_t offset, int from) {
  auto& stream = *static_cast<Stream*>(handle);
  if (from == SEEK_CUR) offset += stream.position;
  if (from == SEEK_END) offset += stream.file.size();
  return stream.position = offset;
}

int map_file(thandle_t handle, void** base, toff_t* size) {
  *base = const_cast<char*>(static_cast<Stream*>(handle)->file.data());
  *size = size_of_file(handle);
  return 1;
}

[[gnu::format(printf, 4, 0)]] int keep_error(TIFF* /*tiff*/, void* handle, const char* /*module*/,
                                             const char* format, va_list arguments) {
  Message& error = static_cast<Stream*>(handle)->first_error;
  if (error[0] == '\0') std::vsnprintf(error.data(), error.size(), format, arguments);
  return 1;
}

std::unique_ptr<TIFF, void (*)(TIFF*)> open_tiff(Stream& stream, bool mapped) {
  stream.position = 0;
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  internal::require(options != nullptr, "out of memory for a TIFF picture");
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_error, &stream);
  TIFFOpenOptionsSetWarningHandlerExtR(
      options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
  // The size of a tile is not bounded by that of the picture.
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), Pixels::limit * 8);
  const auto no_write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; };
  const auto no_close = [](thandle_t) { return 0; };
  const auto no_unmap = [](thandle_t, void*, toff_t) {};
  return {TIFFClientOpenExt("picture", mapped ? "r" : "rm", &stream, read_bytes, no_write, seek,
                            no_close, size_of_file, map_file, no_unmap, options.get()),
          TIFFClose};
}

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
  Stream stream{.file = file};
  // Only reading shows a tag beyond the end, but libtiff 4.5 refuses some tiles unless it maps.
  if (!open_tiff(stream, false) || stream.overrun) stream.refuse();
  const auto tiff = open_tiff(stream, true);
  if (!tiff) stream.refuse();
  const bool premultiplied = keep_stored_colours(tiff.get());

  TIFFRGBAImage image{};
  Message message{};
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
  const std::unique_ptr<uint32_t, void (*)(void*)> raster(
      static_cast<uint32_t*>(std::calloc(count, sizeof(uint32_t))), std::free);
  internal::require(raster != nullptr, "out of memory for a TIFF picture");
  if (TIFFRGBAImageGet(&image, raster.get(), image.width, image.height) == 0) {
    stream.overrun = pixels_reach_beyond(tiff.get(), file.size());
    stream.refuse();
  }
  drop_alpha(raster.get(), count, premultiplied, pixels.row(0));
  return pixels;
}

}  // namespace lockstep::data
