#include "report/text.h"

#include <cstdint>
#include <vector>

#include "text/utf8.h"

namespace lockstep::train::report {
namespace {

/// Controls, marks of direction, line separators, and what XML forbids.
bool is_invisible(uint32_t code) {
  const auto within = [code](uint32_t first, uint32_t last) {
    return first <= code && code <= last;
  };
  return code < 0x20 || within(0x7f, 0x9f) || code == 0x61c || code == 0x200b ||
         within(0x200e, 0x200f) || within(0x2028, 0x202e) || within(0x2060, 0x206f) ||
         code == 0xfeff || within(0xfffe, 0xffff);
}

}  // namespace

Text Text::shortened(size_t most_letters) const {
  std::vector<size_t> starts;
  for (std::string_view rest = bytes_; !rest.empty(); take_letter(rest)) {
    starts.push_back(bytes_.size() - rest.size());
  }
  if (starts.size() <= most_letters) return *this;
  const size_t kept = most_letters / 2;
  return Text(bytes_.substr(0, starts[kept]) + "…" + bytes_.substr(starts[starts.size() - kept]));
}

Text Text::capitalised() const {
  std::string bytes = bytes_;
  if (!empty() && bytes[0] >= 'a' && bytes[0] <= 'z')
    bytes[0] = static_cast<char>(bytes[0] - 'a' + 'A');
  return Text(bytes);
}

std::string Text::printable(std::string_view kept) const {
  std::string text;
  for (std::string_view rest = bytes_; !rest.empty();) {
    const auto [code, bytes] = take_letter(rest);
    if (is_invisible(code) && kept.find(bytes) == std::string_view::npos) {
      text += code < 0x100 ? fmt::format("\\x{:02x}", code) : fmt::format("\\u{:04x}", code);
    } else {
      text += bytes;
    }
  }
  return text;
}

std::string Text::escaped() const {
  std::string markup;
  for (const char byte : printable()) {
    if (std::string_view("<>&\"'").find(byte) != std::string_view::npos) {
      markup += fmt::format("&#{};", static_cast<int>(byte));
    } else {
      markup += byte;
    }
  }
  return markup;
}

}  // namespace lockstep::train::report
