#pragma once

#include <sstream>
#include <string>
#include <utility>

namespace lockstep::train {

/// A piece of what --explain prints: a heading, with indented lines below it.
class Section {
 public:
  explicit Section(std::string heading) : text_(std::move(heading)) {}

  /// It is never broken.
  void line(const std::string& words) { text_ += "\n  " + words; }
  void row(const std::string& cells) { line("  " + cells); }

  void paragraph(const std::string& sentences, size_t indent = 2) {
    constexpr size_t width = 96;
    std::istringstream words(sentences);
    std::string filled;
    for (std::string word; words >> word; filled += word) {
      if (!filled.empty() && indent + filled.size() + 1 + word.size() > width) {
        text_ += "\n" + std::string(indent, ' ') + std::exchange(filled, {});
      }
      if (!filled.empty()) filled += ' ';
    }
    text_ += "\n" + std::string(indent, ' ') + filled;
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

}  // namespace lockstep::train
