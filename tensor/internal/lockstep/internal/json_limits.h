#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <fmt/format.h>

namespace lockstep::internal {

/// Why a file's JSON must not be parsed, if so. A parser takes dozens of bytes for each bracket,
/// and a deep value overflows the stack when it is copied. This takes no memory.
inline std::optional<std::string> json_over_limits(std::string_view text,
                                                   int64_t most_values = 2'000'000) {
  constexpr int most_levels = 64;
  int64_t levels = 0;
  int64_t values = 0;
  bool is_in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == '\\') ++i;
    if (letter == '"') is_in_string = !is_in_string;
    if (is_in_string) continue;
    const bool opens = letter == '[' || letter == '{';
    if (letter == ']' || letter == '}') --levels;
    if (opens && ++levels > most_levels)
      return fmt::format("it is nested too deeply, by more than {} levels", most_levels);
    if ((opens || letter == ',') && ++values > most_values)
      return fmt::format("it has more than {} values", most_values);
  }
  return std::nullopt;
}

}  // namespace lockstep::internal
