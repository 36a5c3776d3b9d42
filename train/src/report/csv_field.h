#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "report/text.h"

namespace lockstep::train::report {

/// A spreadsheet runs such a cell as a formula, even within quotes. Some trim it first, and some
/// take the wide forms of these signs too.
inline bool is_formula(std::string_view text) {
  if (text.find_first_of("\t\r\n") == 0) return true;
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  const auto signs = {"=", "+", "-", "@", "＝", "＋", "－", "＠"};
  return std::ranges::any_of(signs, [&](const char* sign) { return text.starts_with(sign); });
}

/// A user's text as a field of a CSV file, in such a way that a spreadsheet runs none of it.
inline std::string csv_field(std::string_view bytes) {
  const std::string text = Text(std::string(bytes)).printable("\t\r\n");
  std::string field = is_formula(text) ? "'" : "";
  for (const char letter : text) field.append(letter == '"' ? 2 : 1, letter);
  return field.find_first_of("\",; \t\r\n") == std::string::npos ? field : '"' + field + '"';
}

}  // namespace lockstep::train::report
