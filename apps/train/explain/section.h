#pragma once

#include <sstream>
#include <string>
#include <utility>

namespace lockstep::train {

/// A piece of what --explain prints: a heading, with indented lines below it.
class Section {
 public:
  explicit Section(std::string heading) : text_(std::move(heading)) {}

  /// A row of a table.
  void row(const std::string& line) { text_ += "\n    " + line; }

  void paragraph(const std::string& sentences, size_t indent = 2) {
    constexpr size_t width = 96;
    std::istringstream words(sentences);
    std::string line;
    for (std::string word; words >> word; line += word) {
      if (!line.empty() && indent + line.size() + 1 + word.size() > width) {
        text_ += "\n" + std::string(indent, ' ') + std::exchange(line, {});
      }
      if (!line.empty()) line += ' ';
    }
    text_ += "\n" + std::string(indent, ' ') + line;
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

}  // namespace lockstep::train
