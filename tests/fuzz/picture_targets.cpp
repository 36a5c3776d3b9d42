#include "fuzz/picture_targets.h"

#include <stdexcept>

#include "lockstep/tensor/error.h"

#include "data/picture_builders.h"
#include "pictures/decoders.h"

namespace lockstep::testing {
namespace {

/// A few bytes can be a valid picture that is huge and blank. The decoder has taken such a file by
/// the time that it asks for the needed part.
struct HugeAndBlank : std::exception {};

template <auto Decode>
void parse_picture(std::string_view bytes) {
  const auto whole = [](Size2d size) {
    if (size.height * size.width > 1 << 16) throw HugeAndBlank();
    return data::Box{0, 0, size};
  };
  try {
    Decode(bytes, {.needed_part = whole});
  } catch (const HugeAndBlank&) {
    return;
  } catch (const data::Undecodable& cause) {
    throw InputError(cause.what());
  }
}

std::vector<std::string> bmp_seeds() {
  const std::string palette = "abc.def.ghi.jkl.";
  const std::string rows = "The rows of any depth fit in here.";
  const std::string runs = packed(1, {3, 1, 0, 4, 1, 2, 3, 0, 0, 0, 0, 2, 2, 0, 4, 2, 0, 1});
  return {bmp_file(9, 2, 1, 0, palette, rows),
          bmp_file(3, -2, 8, 0, palette, rows),
          bmp_file(3, 2, 24, 0, "", rows),
          bmp_file(3, 2, 16, 3, packed(4, {0xf800, 0x7e0, 0x1f}), rows),
          bmp_file(3, 2, 32, 0, "", rows),
          bmp_file(7, 3, 8, 1, palette, runs),
          bmp_file(7, 3, 4, 2, palette, runs),
          "BM" + packed(4, {0, 0, 0, 12}) + packed(2, {3, 2, 1, 1}) + "abcdef" + rows};
}

void parse_pnm(std::string_view bytes) {
  // The decoder is picked by these two bytes, and relies on them.
  if (bytes.size() < 2 || bytes[0] != 'P' || bytes[1] < '1' || bytes[1] > '6') {
    throw InputError("it is not PNM data");
  }
  parse_picture<data::decode_pnm>(bytes);
}

std::vector<std::string> pnm_seeds() {
  return {"P1\n3 2\n010\n1 1 0\n", "P2 2 1 1000 0 999\n",    "P3 # A comment\n1 1\n15\n0 7 15\n",
          "P4 9 2\nabcd",          "P5 2 2 65535\nabcdefgh", "P6 2 1 255\nabcdef"};
}

/// Damaged data is not refused but means upright, which counts as a refusal here.
void parse_exif(std::string_view bytes) {
  const int orientation = data::exif_orientation(bytes);
  if (orientation < 1 || orientation > 8) throw std::logic_error("no such orientation");
  if (orientation == 1) throw InputError("it asks for no turn");
}

std::vector<std::string> exif_seeds() {
  return {"II" + packed(2, {42, 8, 0, 2, 0x100, 3, 1, 0, 640, 0, 0x112, 4, 1, 0, 6, 0}),
          "Exif" + packed(1, {0, 0, 'M', 'M', 0, 42, 0, 0, 0, 8, 0, 1}) +
              packed(1, {1, 0x12, 0, 3, 0, 0, 0, 1, 0, 8, 0, 0})};
}

std::vector<std::string> gif_seeds() {
  const std::vector<uint8_t> indices = {0, 0, 0, 1, 2, 3, 1, 2, 3, 1, 2, 0, 0, 0, 0};
  Gif gif{.width = 3, .height = 5, .codes = gif_codes(indices, 2)};
  std::vector<std::string> seeds = {gif.file()};
  gif.global_palette = "abcdefghijkl";
  gif.transparent = gif.left = 1;
  seeds.push_back(gif.file());
  gif.local_palette = "mnopqr";
  gif.interlaced = true;
  gif.index_bits = 8;
  gif.codes = gif_codes(indices, 8);
  seeds.push_back(gif.file());
  // Chance would never go on for so long with a full table.
  seeds.push_back(Gif{.width = 100, .height = 83, .codes = std::vector<int>(8300, 1)}.file());
  return seeds;
}

}  // namespace

std::vector<FuzzTarget> picture_fuzz_targets() {
  return {{"bmp", parse_picture<data::decode_bmp>, bmp_seeds},
          {"pnm", parse_pnm, pnm_seeds},
          {"exif", parse_exif, exif_seeds},
          {"gif", parse_picture<data::decode_gif>, gif_seeds}};
}

}  // namespace lockstep::testing
