#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "report/sections.h"

namespace lockstep::train::report {
namespace {

constexpr int64_t most_classes_in_full = 20;
constexpr size_t classes_in_excerpt = 10;
constexpr size_t most_listed_mistakes = 10;

/// The column for all predictions that have none of their own.
constexpr int64_t other_classes = -1;

/// Mistakes before right answers, and the most frequent first.
std::vector<ConfusionCell> worst_first(std::vector<ConfusionCell> cells) {
  std::ranges::sort(cells, {}, [](const ConfusionCell& cell) {
    return std::tuple(cell.label == cell.predicted, -cell.count, cell.label, cell.predicted);
  });
  return cells;
}

std::set<int64_t> classes_to_show(const std::vector<ConfusionCell>& worst, int64_t count) {
  std::set<int64_t> shown;
  if (count <= most_classes_in_full) {
    for (int64_t index = 0; index < count; ++index) shown.insert(index);
    return shown;
  }
  for (const ConfusionCell& cell : worst) {
    for (const int64_t index : {cell.label, cell.predicted}) {
      if (index < count && shown.size() < classes_in_excerpt) shown.insert(index);
    }
  }
  return shown;
}

/// The square root keeps a rare mistake visible.
std::string matrix_cell(int64_t count, int64_t in_row, bool is_right) {
  if (count == 0) return R"(<td style="background:#f6f7f9"></td>)";
  const double strength = std::sqrt(static_cast<double>(count) / static_cast<double>(in_row));
  return fmt::format(R"(<td style="background:{}{:02x}">{}</td>)",
                     (is_right ? colour::sky : colour::orange).fill,
                     std::lround(15 + 240 * strength), count);
}

std::string matrix(const Run& run, const std::set<int64_t>& shown) {
  std::map<int64_t, std::map<int64_t, int64_t>> counts;
  std::map<int64_t, int64_t> row_totals;
  std::vector<int64_t> columns(shown.begin(), shown.end());
  for (const auto& [label, predicted, count] : run.confusion) {
    if (!shown.contains(label)) continue;
    const int64_t column = shown.contains(predicted) ? predicted : other_classes;
    if (column == other_classes && columns.back() != column) columns.push_back(column);
    counts[label][column] += count;
    row_totals[label] += count;
  }
  const auto heading = [&](int64_t index) {
    const Text name = index == other_classes ? Text("any other") : class_name(run, index);
    return fmt::format(R"(<th title="{}">{}</th>)", name.shortened(200), isolated(name, 28));
  };
  const bool has_long_names = std::ranges::any_of(
      shown, [&](int64_t index) { return class_name(run, index).bytes().size() > 3; });
  std::string html = fmt::format(R"(<div class="scroll"><table class="matrix"><thead{}>)"
                                 "<tr><th>predicted →<br>true ↓</th>",
                                 has_long_names ? R"( class="turned")" : "");
  for (const int64_t column : columns) html += heading(column);
  html += "</tr></thead><tbody>\n";
  for (const int64_t label : shown) {
    html += "<tr>" + heading(label);
    for (const int64_t column : columns) {
      html += matrix_cell(counts[label][column], row_totals[label], column == label);
    }
    html += "</tr>\n";
  }
  return html + "</tbody></table></div>\n";
}

std::string frequent_mistakes(const Run& run, const std::vector<ConfusionCell>& worst) {
  std::vector<Cells> rows;
  for (const auto& [label, predicted, count] : worst) {
    if (label == predicted || rows.size() == most_listed_mistakes) break;
    rows.push_back(
        {isolated(class_name(run, label)), isolated(class_name(run, predicted)), grouped(count)});
  }
  if (rows.empty()) return paragraph("The model made no mistake.");
  return "<h3>The most frequent mistakes</h3>\n" +
         table("mistakes", {"True class", "Taken for", "Samples"}, rows);
}

}  // namespace

std::string confusion(const Run& run) {
  if (run.confusion.empty()) return "";
  const int64_t last_label = std::ranges::max(run.confusion, {}, &ConfusionCell::label).label;
  const int64_t count = std::max<int64_t>(std::ssize(run.classes), last_label + 1);
  const std::vector<ConfusionCell> worst = worst_first(run.confusion);
  const std::set<int64_t> shown = classes_to_show(worst, count);
  const std::string excerpt =
      std::ssize(shown) == count
          ? ""
          : note(fmt::format("Of {}, the {} most confused are shown.",
                             counted(count, "class", Digits::grouped), shown.size()));
  return section(
      "What the model confuses",
      reviewed_weights(run) +
          " A row holds the validation samples of one class, sorted by the class that the "
          "model predicted. The blue diagonal is right, and all that is orange is a mistake.",
      fmt::format("<div class=\"beside\"><div>{}{}</div><div>{}</div></div>\n", matrix(run, shown),
                  excerpt, frequent_mistakes(run, worst)));
}

}  // namespace lockstep::train::report
