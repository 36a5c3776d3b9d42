#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <fmt/format.h>

namespace lockstep::internal {

/// Writes control characters as \xNN, so that a user's name for a file or a class can neither break
/// a line nor steer the terminal. Those that are `allowed` stay.
inline std::string escape_controls(std::string_view text, std::string_view allowed = {}) {
  const auto byte = [&](size_t i) { return i < text.size() ? static_cast<uint8_t>(text[i]) : 0; };
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    if (byte(i) == 0xc2 && (byte(i + 1) & 0xe0) == 0x80) {  // U+0080 to U+009F
      result += fmt::format("\\x{:02x}", byte(++i));
    } else if ((byte(i) < 0x20 || byte(i) == 0x7f) &&
               allowed.find(text[i]) == std::string_view::npos) {
      result += fmt::format("\\x{:02x}", byte(i));
    } else {
      result += text[i];
    }
  }
  return result;
}

}  // namespace lockstep::internal
