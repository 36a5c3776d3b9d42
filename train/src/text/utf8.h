#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace lockstep::train {

struct Letter {
  uint32_t code;
  std::string_view bytes;
};

/// Removes the first character from `text`. If the first byte starts none, it removes that, and
/// gives U+FFFD.
Letter take_letter(std::string_view& text);

/// Puts U+FFFD for each byte that is not part of a character.
std::string as_valid_utf8(std::string_view bytes);

}  // namespace lockstep::train
