#pragma once

#include <string>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "text/format.h"

namespace lockstep::train::report {

/// Text from a run's files, which may hold anything. fmt writes it escaped, and every plain
/// std::string in a page is markup of our own.
class Text {
 public:
  Text() = default;
  explicit Text(std::string bytes) : bytes_(std::move(bytes)) {}

  bool empty() const { return bytes_.empty(); }
  const std::string& bytes() const { return bytes_; }
  bool operator==(const Text&) const = default;

  /// Keeps both ends, since paths and class names often differ at one only.
  Text shortened(size_t most_letters = 60) const;

  /// With a capital, if it starts with a letter of ASCII.
  Text capitalised() const;

  /// Safe on a terminal. Characters that are invisible or turn the text around are spelled out,
  /// unless they are among the `kept`.
  std::string printable(std::string_view kept = "") const;

  /// The same, and safe in an element and in a quoted attribute, of HTML and of XML.
  std::string escaped() const;

 private:
  std::string bytes_;
};

}  // namespace lockstep::train::report

template <>
struct fmt::formatter<lockstep::train::report::Text> : fmt::formatter<fmt::string_view> {
  auto format(const lockstep::train::report::Text& text, fmt::format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(text.escaped(), context);
  }
};
