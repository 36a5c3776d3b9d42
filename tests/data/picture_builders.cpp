#include "data/picture_builders.h"

#include <bit>
#include <map>
#include <utility>

namespace lockstep::testing {
namespace {

int gif_palette_flags(const std::string& palette) {
  return palette.empty() ? 0 : 0x80 | (std::countr_zero(palette.size() / 3) - 1);
}

std::string packed_gif_codes(const std::vector<int>& codes, int index_bits) {
  const int clear = 1 << index_bits;
  std::string bytes;
  int width = index_bits + 1;
  int entries = clear + 1;
  size_t place = 0;
  for (const int code : codes) {
    for (int bit = 0; bit < width; ++bit, ++place) {
      if (place % 8 == 0) bytes += '\0';
      bytes.back() = static_cast<char>(bytes.back() | (code >> bit & 1) << place % 8);
    }
    if (code == clear) {
      width = index_bits + 1;
      entries = clear + 1;
    } else if (++entries >= 1 << width && width < 12) {
      ++width;
    }
  }
  return bytes;
}

}  // namespace

std::string packed(int size, std::initializer_list<int64_t> values) {
  std::string bytes;
  for (const int64_t value : values) {
    for (int i = 0; i < size; ++i) bytes += static_cast<char>(value >> 8 * i);
  }
  return bytes;
}

std::string bmp_file(int width, int height, int bits, int compression, std::string_view table,
                     std::string_view pixels) {
  const int64_t start = 54 + std::ssize(table);
  const int64_t colours = bits <= 8 ? std::ssize(table) / 4 : 0;
  std::string file = "BM" + packed(4, {start + std::ssize(pixels), 0, start, 40, width, height}) +
                     packed(2, {1, bits}) + packed(4, {compression, 0, 0, 0, colours, 0});
  return file.append(table).append(pixels);
}

std::vector<int> gif_codes(const std::vector<uint8_t>& indices, int index_bits, bool clears) {
  const int clear = 1 << index_bits;
  std::vector<int> codes = {clear};
  std::map<std::pair<int, int>, int> table;
  int string = indices.front();
  for (size_t i = 1; i < indices.size(); ++i) {
    if (const auto longer = table.find({string, indices[i]}); longer != table.end()) {
      string = longer->second;
      continue;
    }
    codes.push_back(string);
    if (const int entry = clear + 2 + static_cast<int>(table.size()); entry < 4096) {
      table[{string, indices[i]}] = entry;
    } else if (clears) {
      codes.push_back(clear);
      table.clear();
    }
    string = indices[i];
  }
  codes.push_back(string);
  codes.push_back(clear + 1);
  return codes;
}

std::string Gif::file() const {
  std::string bytes = "GIF89a" + packed(2, {screen_width, screen_height}) +
                      packed(1, {gif_palette_flags(global_palette), background, 0}) +
                      global_palette;
  if (transparent) bytes += packed(1, {'!', 0xf9, 4, 1, 0, 0, *transparent, 0});
  bytes += ',' + packed(2, {left, top, width, height}) +
           packed(1, {gif_palette_flags(local_palette) | (interlaced ? 0x40 : 0)}) + local_palette +
           packed(1, {index_bits});
  const std::string data = packed_gif_codes(codes, index_bits);
  for (size_t start = 0; start < data.size(); start += 255) {
    const std::string block = data.substr(start, 255);
    bytes += packed(1, {std::ssize(block)}) + block;
  }
  return bytes + packed(1, {0, ';'});
}

}  // namespace lockstep::testing
