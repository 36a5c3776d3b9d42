// A small file that claims a huge picture is refused before that picture's memory is touched.

#include <map>

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <zlib.h>

#include "lockstep/data/picture_file.h"

#include "data/picture_builders.h"
#include "data/sample_pictures.h"
#include "pictures/decoders.h"
#include "support/errors.h"
#include "support/temp_folder.h"

namespace lockstep::testing {
namespace {

constexpr int huge_side = 16000;

int64_t peak_megabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss / 1024;
}

void expect_cheap_refusal(const std::string& what, const std::string& bytes) {
  SCOPED_TRACE(what);
  const TempFolder folder;
  write_file(folder / "picture", bytes);
  [[maybe_unused]] const int64_t before = peak_megabytes();
  EXPECT_THROW(data::read_picture(folder / "picture"), data::BadPicture);
#ifndef LOCKSTEP_SANITIZED  // A sanitizer marks memory as soon as it is allocated.
  EXPECT_LT(peak_megabytes() - before, 64);
#endif
}

/// For a picture that is just large enough to be rehearsed.
void expect_last_level(data::Pixels pixels, int level) {
  const auto view = pixels.view();
  EXPECT_TRUE(data::needs_rehearsal(view.width * view.height, ""));
  EXPECT_EQ(pixels.row(view.height)[-1], level);
}

std::string deflated_zeros(int64_t count) {
  const std::vector<Bytef> zeros(count);
  uLongf size = compressBound(count);
  std::string bytes(size, '\0');
  compress(reinterpret_cast<Bytef*>(bytes.data()), &size, zeros.data(), count);
  return bytes.substr(0, size);
}

std::string highest_first(int size, int64_t value) {
  const std::string bytes = packed(size, {value});
  return {bytes.rbegin(), bytes.rend()};
}

/// Grey.
std::string png_file(int width, int height, int bits, bool interlaced, const std::string& pixels) {
  std::string file = "\x89PNG\r\n\x1a\n";
  for (const std::string& chunk : {"IHDR" + highest_first(4, width) + highest_first(4, height) +
                                       packed(1, {bits, 0, 0, 0, interlaced ? 1 : 0}),
                                   "IDAT" + pixels, std::string("IEND")}) {
    const uLong sum = crc32(0, reinterpret_cast<const Bytef*>(chunk.data()), chunk.size());
    file += highest_first(4, std::ssize(chunk) - 4) + chunk +
            highest_first(4, static_cast<int64_t>(sum));
  }
  return file;
}

enum TiffTag : uint16_t {
  image_width = 256,
  image_length = 257,
  bits_per_sample = 258,
  compression_scheme = 259,
  photometric = 262,
  strip_offsets = 273,
  samples_per_pixel = 277,
  strip_byte_counts = 279,
  tile_width = 322,
  tile_length = 323,
};

/// Of one deflated strip or tile, and 8-bit grey unless the tags say otherwise.
std::string tiff_file(std::map<TiffTag, int64_t> tags, const std::string& pixels) {
  tags.insert({{bits_per_sample, 8},
               {compression_scheme, 8},
               {photometric, 1},
               {strip_offsets, 8},
               {strip_byte_counts, std::ssize(pixels)}});
  std::string file = "II" + packed(2, {42}) + packed(4, {8 + std::ssize(pixels)}) + pixels +
                     packed(2, {std::ssize(tags)});
  for (const auto& [tag, value] : tags) file += packed(2, {tag, 4}) + packed(4, {1, value});
  return file + packed(4, {0});
}

std::string jpeg_claiming(int side, const std::string& name, const char* frame_marker) {
  std::string file = read_file(pictures_folder / name);
  return file.replace(file.find(frame_marker) + 5, 4,
                      highest_first(2, side) + highest_first(2, side));
}

/// An animation of one frame, in a corner of the canvas.
std::string webp_file(int side, const std::string& lossless_pixel) {
  const auto chunk = [](const std::string& name, const std::string& body) {
    return name + packed(4, {std::ssize(body)}) + body + std::string(body.size() % 2, '\0');
  };
  const std::string frame = chunk("VP8L", '\x2f' + packed(4, {0}) + lossless_pixel);
  return chunk("RIFF", "WEBP" + chunk("VP8X", packed(4, {2}) + packed(3, {side - 1, side - 1})) +
                           chunk("ANIM", std::string(6, '\0')) +
                           chunk("ANMF", std::string(16, '\0') + frame));
}

TEST(PictureMemory, Bmp) {
  const std::string palette = "aaa.bbb.";
  expect_cheap_refusal("runs", bmp_file(huge_side, huge_side, 8, 1, palette, "\5\1"));
  expect_cheap_refusal("rows", bmp_file(huge_side, huge_side, 1, 0, palette, "pixels"));
  expect_last_level(data::decode_bmp(bmp_file(3000, 3000, 8, 1, palette, packed(1, {0, 1})), {}),
                    'a');
}

TEST(PictureMemory, ABackgroundHasALimit) {
  const auto blank_bmp = [](int width, int height) {
    return bmp_file(width, height, 8, 1, "aaa.bbb.", packed(1, {1, 1, 0, 1}));
  };
  expect_cheap_refusal("bmp", blank_bmp(huge_side, huge_side));
  expect_cheap_refusal("webp", webp_file(huge_side, "\x88\x88\x08"));
  const Gif dot{.screen_width = huge_side,
                .screen_height = huge_side,
                .width = 1,
                .height = 1,
                .codes = {4, 0, 5}};
  expect_cheap_refusal("gif", dot.file());
  EXPECT_THAT(error_from<data::Undecodable>([&] { data::decode_gif(dot.file(), {}); }),
              ::testing::HasSubstr("leaves 255999999 pixels unpainted"));

  // Of 2^25 + 1 pixels, one is painted.
  expect_last_level(data::decode_bmp(blank_bmp(8283, 4051), {}), 'a');
  expect_cheap_refusal("a row more", blank_bmp(8283, 4052));
}

TEST(PictureMemory, Pnm) {
  expect_cheap_refusal("text", "P1 16000 16000\n0 1 0");
  expect_cheap_refusal("binary", "P4 16000 16000\npixels");
}

TEST(PictureMemory, Gif) {
  Gif gif{.width = huge_side, .height = huge_side, .codes = {4, 0}};
  for (int i = 6; i < 50'000; ++i) gif.codes.push_back(std::min(i, 4095));
  expect_cheap_refusal("most of a frame", gif.file());
  gif = {.screen_width = huge_side, .screen_height = huge_side, .width = 9, .height = 9};
  expect_cheap_refusal("a screen", gif.file());
}

TEST(PictureMemory, Png) {
  const std::string rows = deflated_zeros(8 << 20);
  expect_cheap_refusal("some rows", png_file(huge_side, huge_side, 1, false, rows));
  expect_cheap_refusal("some passes", png_file(huge_side, huge_side, 1, true, rows));
  expect_cheap_refusal("one row", png_file(huge_side * huge_side, 1, 16, true, rows));
  const std::string whole = png_file(3000, 3000, 1, false, deflated_zeros(int64_t{376} * 3000));
  expect_last_level(data::decode_png(whole, {}), 0);
}

TEST(PictureMemory, Jpeg) {
  std::string progressive = jpeg_claiming(huge_side, "progressive.jpg", "\xff\xc2");
  progressive.resize(progressive.size() - 2);
  expect_cheap_refusal("no end", progressive);
  std::string baseline = jpeg_claiming(huge_side, "baseline.jpg", "\xff\xc0");
  baseline.back() = '\xd8';
  expect_cheap_refusal("a second start", baseline);

  std::string restarts = jpeg_claiming(3000, "kinds/restarts.jpg", "\xff\xc0");
  expect_last_level(data::decode_jpeg(restarts, {}), 128);
  restarts[restarts.rfind("\xff\xd1") + 1] = '\x42';
  expect_last_level(data::decode_jpeg(restarts, {}), 128);
}

TEST(PictureMemory, Webp) {
  expect_cheap_refusal("a canvas", webp_file(huge_side, "\xff\xff\xff\xff"));
  expect_last_level(data::decode_webp(webp_file(3000, "\x88\x88\x08"), {}), 0);
}

TEST(PictureMemory, Tiff) {
  const std::string zeros = deflated_zeros(9'000'000);
  expect_cheap_refusal("a strip",
                       tiff_file({{image_width, huge_side}, {image_length, huge_side}}, zeros));
  expect_cheap_refusal("a row",
                       tiff_file({{image_width, huge_side * huge_side}, {image_length, 1}}, zeros));
  expect_cheap_refusal(
      "samples",
      tiff_file({{image_width, 100}, {image_length, 100}, {samples_per_pixel, 60'000}}, zeros));
  for (const int side : {huge_side, 4 * huge_side}) {
    expect_cheap_refusal(
        "a tile",
        tiff_file({{image_width, 1}, {image_length, 1}, {tile_width, side}, {tile_length, side}},
                  zeros));
  }
  const std::string whole = tiff_file({{image_width, 3000}, {image_length, 3000}}, zeros);
  expect_last_level(data::decode_tiff(whole, {}), 0);
}

}  // namespace
}  // namespace lockstep::testing
