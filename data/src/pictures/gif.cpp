#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include <fmt/format.h>
#include <gif_lib.h>

#include "pictures/decoders.h"

namespace lockstep::data {
namespace {

struct Close {
  void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
};

int read_bytes(GifFileType* gif, GifByteType* out, int count) {
  auto& rest = *static_cast<std::string_view*>(gif->UserData);
  const size_t copied = rest.copy(reinterpret_cast<char*>(out), count);
  rest.remove_prefix(copied);
  return static_cast<int>(copied);
}

[[noreturn]] void refuse(int error, std::string_view rest) {
  if (rest.empty()) refuse_cut_short();
  const char* message = GifErrorString(error);
  throw Undecodable(fmt::format("bad GIF data: {}", message ? message : "its header is damaged"));
}

void check(GifFileType* gif, int status) {
  if (status != GIF_OK) refuse(gif->Error, *static_cast<std::string_view*>(gif->UserData));
}

/// Reads up to the pixels of the first frame. Returns the colour that Pillow puts around it.
int seek_first_frame(GifFileType* gif) {
  int surround = 0;
  while (true) {
    GifRecordType record{};
    check(gif, DGifGetRecordType(gif, &record));
    if (record == IMAGE_DESC_RECORD_TYPE) break;
    if (record != EXTENSION_RECORD_TYPE) throw Undecodable("bad GIF data: it has no frame");
    int code = 0;
    GifByteType* block = nullptr;
    check(gif, DGifGetExtension(gif, &code, &block));
    const bool controls = code == GRAPHICS_EXT_FUNC_CODE && block != nullptr && block[0] >= 4;
    if (controls && (block[1] & 1) != 0) surround = block[4];  // The transparent one.
    while (block != nullptr) check(gif, DGifGetExtensionNext(gif, &block));
  }
  check(gif, DGifGetImageDesc(gif));
  return surround;
}

void paint(const ColorMapObject* palette, int index, uint8_t* out) {
  if (palette == nullptr) {
    std::fill_n(out, 3, index);
    return;
  }
  const GifColorType colour = index < palette->ColorCount ? palette->Colors[index] : GifColorType{};
  std::ranges::copy(std::array{colour.Red, colour.Green, colour.Blue}, out);
}

}  // namespace

Pixels decode_gif(std::string_view file, const DecodeOptions& /*options*/) {
  int error = 0;
  const std::unique_ptr<GifFileType, Close> gif(DGifOpen(&file, read_bytes, &error));
  if (!gif) refuse(error, file);
  const int surround = seek_first_frame(gif.get());
  const GifImageDesc& frame = gif->Image;
  const ColorMapObject* palette = frame.ColorMap ? frame.ColorMap : gif->SColorMap;
  Pixels::check_size(frame.Width, frame.Height);
  const int64_t width = std::max(gif->SWidth, frame.Left + frame.Width);
  const int64_t height = std::max(gif->SHeight, frame.Top + frame.Height);
  Pixels pixels(width, height);
  if (frame.Width != width || frame.Height != height) {
    for (int64_t i = 0; i < width * height; ++i) paint(palette, surround, pixels.row(0) + 3 * i);
  }

  std::vector<GifPixelType> line(frame.Width);
  const auto read_pass = [&](int first_row, int step) {
    for (int y = first_row; y < frame.Height; y += step) {
      check(gif.get(), DGifGetLine(gif.get(), line.data(), frame.Width));
      uint8_t* out = pixels.row(frame.Top + y);
      for (int64_t x = 0; x < frame.Width; ++x) paint(palette, line[x], out + 3 * (frame.Left + x));
    }
  };
  read_pass(0, frame.Interlace ? 8 : 1);
  if (frame.Interlace) {
    for (const int first_row : {4, 2, 1}) read_pass(first_row, 2 * first_row);
  }
  return pixels;
}

}  // namespace lockstep::data
