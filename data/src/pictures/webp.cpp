#include <memory>

#include <webp/decode.h>
#include <webp/demux.h>

#include "lockstep/internal/check.h"

#include "formats/bytes.h"
#include "pictures/decoders.h"

namespace lockstep::data {
namespace {

[[noreturn]] void refuse_pixels() {
  throw Undecodable("bad WebP data: its pixels are damaged");
}

/// Decodes every row, and keeps only the bottom left corner.
void rehearse_webp(const WebPIterator& frame) {
  WebPDecoderConfig config{};
  internal::require(WebPInitDecoderConfig(&config) != 0, "libwebp does not match its header");
  config.options.use_cropping = 1;
  config.options.crop_top = (frame.height - 1) / 2 * 2;  // libwebp would round it down.
  config.options.crop_height = frame.height - config.options.crop_top;
  config.options.crop_width = 1;
  const VP8StatusCode status = WebPDecode(frame.fragment.bytes, frame.fragment.size, &config);
  WebPFreeDecBuffer(&config.output);
  if (status != VP8_STATUS_OK) refuse_pixels();
}

}  // namespace

Pixels decode_webp(std::string_view file, const DecodeOptions& options) {
  if (little_endian(file.substr(4, 4)) + 8 > file.size()) refuse_cut_short();
  const WebPData data{reinterpret_cast<const uint8_t*>(file.data()), file.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemux(&data),
                                                                    WebPDemuxDelete);
  WebPIterator frame{};
  if (!chunks || WebPDemuxGetFrame(chunks.get(), 1, &frame) == 0) {
    throw Undecodable("bad WebP data: its header is damaged");
  }
  const int64_t width = WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_WIDTH);
  const int64_t height = WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_HEIGHT);
  Pixels pixels(width, height);
  check_background(width * height - int64_t{frame.width} * frame.height);
  if (needs_rehearsal(width * height, file)) rehearse_webp(frame);

  // The first frame of an animation may cover only a part.
  if (frame.width != width || frame.height != height) pixels.fill({0, 0, {height, width}}, {});
  uint8_t* corner = pixels.row(frame.y_offset) + int64_t{3} * frame.x_offset;
  if (WebPDecodeRGBInto(frame.fragment.bytes, frame.fragment.size, corner,
                        pixels.row(height) - corner, static_cast<int>(3 * width)) == nullptr) {
    refuse_pixels();
  }

  WebPChunkIterator exif{};
  if (options.exif_orientation && WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0) {
    pixels.orientation =
        exif_orientation({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
  }
  return pixels;
}

}  // namespace lockstep::data
