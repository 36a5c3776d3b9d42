#include <algorithm>

#include <fmt/format.h>

#include "formats/bytes.h"
#include "pictures/decoders.h"

namespace lockstep::data {
namespace {

/// Takes a decimal number, and the spaces and comments before it. A bit is a single digit.
int64_t take_number(std::string_view& rest, bool bit = false) {
  while (!rest.empty() && (rest[0] < '0' || rest[0] > '9')) {
    if (rest[0] == '#') {
      rest.remove_prefix(std::min(rest.find_first_of("\r\n"), rest.size()));
    } else if (rest[0] == ' ' || (rest[0] >= '\t' && rest[0] <= '\r')) {
      rest.remove_prefix(1);
    } else {
      throw Undecodable("bad PPM data: expected a number");
    }
  }
  if (rest.empty()) refuse_cut_short();
  const std::string_view digits = rest.substr(0, bit ? 1 : rest.find_first_not_of("0123456789"));
  if (digits.size() > 18) throw Undecodable("bad PPM data: a number is too long");
  rest.remove_prefix(digits.size());
  int64_t value = 0;
  for (const char digit : digits) value = value * 10 + (digit - '0');
  return value;
}

struct PnmHeader {
  bool text;
  bool bits;
  int64_t channels;
  int64_t width = 0;
  int64_t height = 0;
  int64_t white = 1;

  int64_t value_size() const { return white > 255 ? 2 : 1; }
  int64_t row_size() const { return bits ? (width + 7) / 8 : width * channels * value_size(); }
};

PnmHeader take_header(std::string_view& rest) {
  const int kind = rest[1] - '0';
  rest.remove_prefix(2);
  PnmHeader header{.text = kind <= 3, .bits = kind % 3 == 1, .channels = kind % 3 == 0 ? 3 : 1};
  header.width = take_number(rest);
  header.height = take_number(rest);
  if (!header.bits) header.white = take_number(rest);
  if (header.white < 1 || header.white > 65535) {
    throw Undecodable(fmt::format("bad PPM data: its largest value is {}", header.white));
  }
  if (rest.empty()) refuse_cut_short();
  if (!header.text) rest.remove_prefix(1);
  return header;
}

int64_t binary_value(const PnmHeader& header, std::string_view row, int64_t i) {
  if (header.bits) return static_cast<uint8_t>(row[i / 8]) >> (7 - i % 8) & 1;
  return static_cast<int64_t>(big_endian(row.substr(i * header.value_size(), header.value_size())));
}

void take_row(const PnmHeader& header, std::string_view& rest, uint8_t* out) {
  const int64_t white = header.white;
  for (int64_t i = 0; i < header.width * header.channels; ++i) {
    const int64_t stored =
        header.text ? take_number(rest, header.bits) : binary_value(header, rest, i);
    const int64_t value = std::min(stored, white);
    const int64_t level = white == 255 ? value : (value * 255 + white / 2) / white;
    out = std::fill_n(out, 3 / header.channels, header.bits ? 255 - level : level);
  }
  if (!header.text) rest.remove_prefix(header.row_size());
}

}  // namespace

Pixels decode_pnm(std::string_view file, const DecodeOptions& /*options*/) {
  const PnmHeader header = take_header(file);
  Pixels::check_size(header.width, header.height);
  const int64_t shortest_row = header.text ? header.width * header.channels : header.row_size();
  if (std::ssize(file) < header.height * shortest_row) refuse_cut_short();
  Pixels pixels(header.width, header.height);
  for (int64_t y = 0; y < header.height; ++y) take_row(header, file, pixels.row(y));
  return pixels;
}

}  // namespace lockstep::data
