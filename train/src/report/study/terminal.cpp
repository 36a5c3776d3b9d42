#include <algorithm>

#include "report/study/study.h"

namespace lockstep::train::report {
namespace {

size_t letters_in(const std::string& text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string settings_line(const Group& group) {
  std::string line;
  for (const auto& [key, value] : group.settings) {
    const std::string text = value.text.empty() ? "–" : value.text.shortened(200).printable();
    const bool is_one_word = text.find_first_of(" '\"") == std::string::npos;
    line += fmt::format(" {}={}", Text(key).shortened().printable(),
                        is_one_word ? text : shell_word(text));
  }
  return line;
}

/// The settings come last, so that no width of theirs moves a column.
std::string terminal_table(const Study& study, size_t measure) {
  std::vector<Column> columns = columns_of(study, measure);
  columns.insert(columns.begin(), {"group"});
  for (size_t g = 0; g < study.groups.size(); ++g)
    columns.front().cells.push_back(std::to_string(g + 1));

  std::vector<std::string> lines(study.groups.size() + 1);
  for (auto& [heading, cells] : columns) {
    cells.insert(cells.begin(), heading);
    const size_t width = letters_in(std::ranges::max(cells, {}, letters_in));
    for (size_t i = 0; i < lines.size(); ++i) {
      const std::string gap(width - letters_in(cells[i]), ' ');
      lines[i] += (heading == "verdict" ? cells[i] + gap : gap + cells[i]) + "  ";
    }
  }
  const Measure& figure = study.measures[measure];
  std::string text = figure.title.printable() + (figure.is_accuracy() ? ", in per cent\n" : "\n");
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string settings = i > 0 ? settings_line(study.groups[i - 1]) : " settings";
    if (!study.groups.front().settings.empty()) lines[i] += settings.substr(1);
    text += lines[i].substr(0, lines[i].find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

}  // namespace

std::string as_terminal_text(const Study& study) {
  std::string text = extent_of(study) + "\n";
  std::vector<Difference> differences;
  for (size_t m = 0; m < study.measures.size(); ++m) {
    if (!study.measures[m].is_headline) continue;
    text += "\n" + terminal_table(study, m);
    for (size_t g = 0; g < study.groups.size(); ++g)
      differences.push_back(study.from_reference(g, m));
  }
  const std::vector<std::string> meanings = meanings_of(differences);
  if (!meanings.empty()) text += "\n";
  for (const std::string& sentence : meanings) text += sentence + "\n";
  return text + "\n";
}

}  // namespace lockstep::train::report
