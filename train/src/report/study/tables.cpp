#include <algorithm>
#include <cmath>

#include "report/axis.h"
#include "report/study/study.h"

namespace lockstep::train::report {
namespace {

constexpr size_t most_settings_in_cell = 40;
constexpr size_t most_groups_in_pairs = 12;
constexpr size_t most_open_warnings = 5;

std::string settings_cell(const Group& group) {
  std::string html;
  for (size_t i = 0; i < std::min(group.settings.size(), most_settings_in_cell); ++i) {
    const auto& [key, value] = group.settings[i];
    html += fmt::format("<span><small>{}</small> {}</span> ", isolated(Text(key)),
                        value.text.empty() ? "–" : isolated(value.text, 200));
  }
  return html + note_on_first(most_settings_in_cell, group.settings.size(), "setting");
}

/// Without the intervals, which for a few seeds are so wide that they would squeeze the runs.
std::pair<double, double> span_of_runs(const Study& study, size_t measure) {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for (size_t g = 0; g < study.groups.size(); ++g) {
    for (const double value : study.values(g, measure)) {
      low = std::fmin(low, value);
      high = std::fmax(high, value);
    }
  }
  return {low, high};
}

/// A dot for each run, on the bar of the interval.
std::string strip_of_runs(const Study& study, size_t g, size_t measure, const Axis& axis) {
  const Estimate& estimate = study.estimates[g][measure];
  if (estimate.count == 0) return "";
  const auto place = [&](double value) { return 120 * std::clamp(axis.share(value), 0.0, 1.0); };
  std::string svg;
  if (const double margin = margin_of(estimate); !std::isnan(margin)) {
    svg += fmt::format(R"(<path class="interval" d="M{:.1f} 9H{:.1f}"/>)",
                       place(estimate.mean - margin), place(estimate.mean + margin));
  }
  std::string dots;
  for (const double value : study.values(g, measure)) {
    if (!std::isnan(value)) dots += fmt::format("M{:.1f} 9h.1", place(value));
  }
  return fmt::format(R"(<svg class="strip" width="120" height="18">{}<path d="{}"/></svg>)", svg,
                     dots);
}

std::string table_of_groups(const Study& study, size_t measure) {
  const std::vector<Column> columns = columns_of(study, measure);
  const auto [low, high] = span_of_runs(study, measure);
  const Axis axis(low - (high - low) / 20, high + (high - low) / 20);
  Cells headings = {"group", study.groups.front().settings.empty() ? "" : "settings"};
  for (const Column& column : columns) headings.push_back(column.heading);
  const Measure& figure = study.measures[measure];
  headings.push_back(figure.shown(low) + " … " + figure.shown(high));
  std::vector<Cells> rows(study.groups.size());
  for (size_t g = 0; g < rows.size(); ++g) {
    rows[g] = {group_badge(g), settings_cell(study.groups[g])};
    for (const Column& column : columns) rows[g].push_back(Text(column.cells[g]).escaped());
    rows[g].push_back(strip_of_runs(study, g, measure, axis));
  }
  return table("groups numbers", headings, rows);
}

/// Each group against each better one, by the first measure. Adds to `differences`.
std::string table_of_pairs(const Study& study, std::vector<Difference>& differences) {
  const size_t shown = std::min(study.groups.size(), most_groups_in_pairs);
  if (study.pairs < 2) return "";
  Cells headings = {""};
  std::vector<Cells> rows;
  for (size_t g = 1; g < shown; ++g) {
    headings.push_back(group_badge(g - 1));
    Cells& row = rows.emplace_back(shown);
    row.front() = group_badge(g);
    for (size_t other = 0; other < g; ++other) {
      const auto [amount, p, verdict] = differences.emplace_back(study.difference(g, other, 0));
      if (verdict == nullptr) continue;
      row[other + 1] = fmt::format("{}<br><small>{}</small>", study.measures.front().shown(amount),
                                   verdict->words);
    }
  }
  return collapsed(fmt::format("Every pair of groups: {}", study.measures.front().title),
                   note("The row's mean less the column's.") + table("numbers", headings, rows) +
                       note_on_first(shown, study.groups.size(), "group"));
}

/// The program, the network and the data set, where all groups share them.
std::string subject_of(const Study& study) {
  const Group& group = study.groups.front();
  const Run& run = (group.counted.empty() ? group.left_out : group.counted).front().run;
  std::string line;
  for (const char* key : {"app", "arch", "dataset"}) {
    const Text word = std::string_view(key) == "app" ? run.app : run.setting(key);
    const auto is_key = [&](const auto& setting) { return setting.first == key; };
    if (!word.empty() && std::ranges::none_of(group.settings, is_key))
      line += (line.empty() ? "" : " · ") + isolated(word);
  }
  return paragraph(line);
}

std::string warnings_of(const Study& study) {
  std::string open;
  std::string others;
  for (size_t i = 0; i < study.warnings.size(); ++i)
    (i < most_open_warnings ? open : others) += warning(isolated(study.warnings[i], 1000));
  if (others.empty()) return open;
  const auto more = static_cast<int64_t>(study.warnings.size() - most_open_warnings);
  return open + collapsed(counted(more, "more warning"), others);
}

}  // namespace

std::string group_badge(size_t group) {
  return badge(std::to_string(group + 1), distinct_colours[group % distinct_colours.size()]);
}

std::string study_results(const Study& study) {
  std::string headlines;
  std::string others;
  std::vector<Difference> differences;
  for (size_t m = 0; m < study.measures.size(); ++m) {
    const Measure& measure = study.measures[m];
    const std::string title =
        measure.title.escaped() + (measure.is_accuracy() ? ", in per cent" : "");
    if (measure.is_headline) {
      headlines += fmt::format("<h3>{}</h3>\n{}", title, table_of_groups(study, m));
    } else {
      others += collapsed(title, table_of_groups(study, m));
    }
    for (size_t g = 0; g < study.groups.size(); ++g)
      differences.push_back(study.from_reference(g, m));
  }
  if (study.measures.empty()) return warnings_of(study) + paragraph("No run has a result yet.");
  const std::string pairs = table_of_pairs(study, differences);
  std::string notes = note(
      "The deviation is the sample's, and the interval is the mean's, by Student's t. In the last "
      "column a dot is a run, and the bar is the interval.");
  for (const std::string& sentence : meanings_of(differences))
    notes += note(Text(sentence).capitalised().escaped());
  return subject_of(study) + warnings_of(study) +
         section("Results, over the seeds",
                 "The runs of a group differ only in the seed. The best group comes first.",
                 headlines + notes + pairs + others);
}

std::string study_runs(const Study& study) {
  Cells headings = {"group", "folder", "seed"};
  for (const Measure& measure : study.measures) {
    if (measure.is_headline) headings.push_back(measure.title.escaped());
  }
  headings.emplace_back();
  std::vector<Cells> rows;
  const auto add_row = [&](size_t g, const Trial& trial) {
    Cells& row = rows.emplace_back(
        Cells{group_badge(g), isolated(trial.run.name, 200), isolated(seed_of(trial))});
    const bool counts = trial.why_left_out.empty();
    for (const Measure& measure : study.measures) {
      if (measure.is_headline)
        row.push_back(measure.shown(counts ? measure.of(trial.run) : unknown));
    }
    row.push_back(counts ? "" : "left out, because " + isolated(trial.why_left_out, 200));
  };
  for (size_t g = 0; g < study.groups.size(); ++g) {
    for (const Trial& trial : study.groups[g].counted) add_row(g, trial);
    for (const Trial& trial : study.groups[g].left_out) add_row(g, trial);
  }
  return section("Runs", "",
                 collapsed(counted(std::ssize(rows), "folder"), table("runs", headings, rows)));
}

}  // namespace lockstep::train::report
