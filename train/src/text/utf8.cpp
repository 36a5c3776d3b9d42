#include "text/utf8.h"

#include <algorithm>
#include <array>
#include <bit>

namespace lockstep::train {

Letter take_letter(std::string_view& text) {
  constexpr Letter replacement{0xfffd, "\xef\xbf\xbd"};
  constexpr std::array<uint32_t, 5> least_code_by_length = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(text.front());
  const size_t ones = std::countl_one(lead);
  const std::string_view bytes = text.substr(0, std::max<size_t>(ones, 1));
  bool is_valid = ones == 0 || (ones >= 2 && ones <= 4 && bytes.size() == ones);
  uint32_t code = lead & (0x7fU >> ones);
  for (const char byte : bytes.substr(1)) {
    is_valid = is_valid && (byte & 0xc0) == 0x80;
    code = code << 6 | (byte & 0x3f);
  }
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  is_valid = is_valid && code >= least_code_by_length[ones] && code <= 0x10ffff && !is_surrogate;
  text.remove_prefix(is_valid ? bytes.size() : 1);
  return is_valid ? Letter{code, bytes} : replacement;
}

std::string as_valid_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) text += take_letter(bytes).bytes;
  return text;
}

}  // namespace lockstep::train
