#include <gmock/gmock.h>

#include "lockstep/tensor/random.h"

#include "data/picture_builders.h"
#include "pictures/decoders.h"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

/// The red levels, with a slash after each row, or the cause of the refusal.
std::string reds_of(std::string_view file) {
  try {
    const data::Pixels pixels = data::decode_gif(file, {});
    const auto view = pixels.view();
    std::string reds;
    for (int64_t i = 0; i < view.width * view.height; ++i) {
      reds += static_cast<char>(view.pixels[3 * i]);
      if ((i + 1) % view.width == 0) reds += '/';
    }
    return reds;
  } catch (const data::Undecodable& cause) {
    return cause.what();
  }
}

/// "abc/dab/"
Gif lettered_gif() {
  return {.screen_width = 3,
          .screen_height = 2,
          .global_palette = "a12b34c56d78",
          .width = 3,
          .height = 2,
          .codes = gif_codes({0, 1, 2, 3, 0, 1}, 2)};
}

TEST(Gif, ATransparentPixelKeepsItsColour) {
  Gif gif = lettered_gif();
  gif.transparent = 1;
  EXPECT_EQ(reds_of(gif.file()), "abc/dab/");
}

TEST(Gif, TheTransparentOrFirstColourSurroundsAFrameAndTheScreenGrowsToHoldIt) {
  Gif gif = lettered_gif();
  gif.background = 2;
  gif.screen_width = 5;
  gif.left = gif.top = 1;
  EXPECT_EQ(reds_of(gif.file()), "aaaaa/aabca/adaba/");
  gif.transparent = 3;
  gif.screen_width = gif.screen_height = 0;
  EXPECT_EQ(reds_of(gif.file()), "dddd/dabc/ddab/");
}

TEST(Gif, APaletteMayBeLocalShortOrMissing) {
  Gif gif = lettered_gif();
  gif.local_palette = "x..y..";
  EXPECT_EQ(reds_of(gif.file()), packed(1, {'x', 'y', 0, '/', 0, 'x', 'y', '/'}));
  gif.local_palette = gif.global_palette = "";
  EXPECT_EQ(reds_of(gif.file()), packed(1, {0, 1, 2, '/', 3, 0, 1, '/'}));
}

TEST(Gif, InterlacedRowsFindTheirPlaces) {
  Gif gif = lettered_gif();
  gif.interlaced = true;
  gif.screen_width = gif.width = 1;
  gif.height = 6;
  EXPECT_EQ(reds_of(gif.file()), "a/d/c/a/b/b/");
}

TEST(Gif, OnlyTheCodesOfItsPixelsMatter) {
  Gif gif = lettered_gif();
  for (const std::vector<int>& codes :
       std::vector<std::vector<int>>{{0, 1, 2, 3, 6, 5},             // No clear code.
                                     {4, 4, 0, 1, 4, 2, 3, 0, 1},    // Spare ones, and no end code.
                                     {4, 0, 1, 2, 3, 0, 7, 5},       // A pixel too many.
                                     {4, 0, 1, 2, 3, 6, 15, 15}}) {  // Rubbish.
    gif.codes = codes;
    EXPECT_EQ(reds_of(gif.file()), "abc/dab/");
  }
  gif.codes = {4, 0, 1, 2, 3, 0, 5};
  EXPECT_THAT(reds_of(gif.file()), HasSubstr("its pixels end too soon"));
  gif.codes = {4, 0, 7, 2, 3, 0, 1, 5};
  EXPECT_THAT(reds_of(gif.file()), HasSubstr("its pixels are damaged"));
}

TEST(Gif, AFullTableMayStayAndALargeFrameComesInPieces) {
  Rng rng(1);
  for (const int index_bits : {0, 1, 2, 5, 8}) {
    for (const bool clears : {false, true}) {
      Gif gif{.width = 401, .height = index_bits == 2 ? 3000 : 300, .index_bits = index_bits};
      std::vector<uint8_t> indices;
      std::string expected;
      for (int y = 0; y < gif.height; ++y, expected += '/') {
        for (int x = 0; x < gif.width; ++x) {
          indices.push_back(rng.below(1 << index_bits));
          expected += static_cast<char>(indices.back());
        }
      }
      gif.codes = gif_codes(indices, index_bits, clears);
      EXPECT_TRUE(reds_of(gif.file()) == expected) << index_bits << " bits, clears: " << clears;
    }
  }
}

TEST(Gif, OnlyTheTrailerMayBeMissing) {
  Gif gif = lettered_gif();
  gif.transparent = 0;
  gif.local_palette = gif.global_palette;
  std::string file = gif.file();
  file.pop_back();
  EXPECT_EQ(reds_of(file), "abc/dab/");
  for (size_t kept = 0; kept < file.size(); ++kept) {
    EXPECT_EQ(reds_of(file.substr(0, kept)), "the file is cut short") << kept;
  }
}

}  // namespace
}  // namespace lockstep::testing
