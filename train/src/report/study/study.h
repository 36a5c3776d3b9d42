#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "report/study/groups.h"
#include "report/study/statistics.h"

/// Many runs, summed up over their seeds.
namespace lockstep::train::report {

/// A figure that a run ends with.
struct Measure {
  enum class Source { validation, validation_tta, training };

  /// An accuracy is in per cent.
  double of(const Run& run) const;
  /// With the digits that suit it, or a dash.
  std::string shown(double value) const;
  bool is_accuracy() const { return metric && metric->is_accuracy; }

  std::string name;  ///< In the CSV.
  Text title;
  Source source = Source::validation;
  std::optional<Metric> metric{};  ///< Or else the loss.
  bool is_headline = false;        ///< Shown on the terminal, and on the page without a click.
};

struct Verdict {
  std::string_view words;
  std::string_view meaning;
};

/// One group's mean less another's.
struct Difference {
  double amount = unknown;
  double p_value = unknown;
  const Verdict* verdict = nullptr;  ///< Null if there is nothing to compare.
};

struct Study {
  std::vector<double> values(size_t group, size_t measure) const;
  Difference difference(size_t group, size_t other, size_t measure) const;
  Difference from_reference(size_t group, size_t measure) const {
    return difference(group, references[group], measure);
  }

  std::vector<Group> groups{};                     ///< The best first, for each validation set.
  std::vector<Measure> measures{};                 ///< In the order in which they rank the groups.
  std::vector<std::vector<Estimate>> estimates{};  ///< By group, and then by measure.
  /// For each group, the best on its validation set that has several runs, or else the best.
  std::vector<size_t> references{};
  int64_t pairs = 0;  ///< Of groups that can be tested against each other.
  std::vector<Text> warnings{};
};

Study study_of(Trials trials);

/// "12 runs in 3 groups", of those that count.
std::string extent_of(const Study& study);
/// A sentence for each verdict that occurs among these.
std::vector<std::string> meanings_of(const std::vector<Difference>& differences);

/// A column of text, and its cell for each group.
struct Column {
  std::string heading;
  std::vector<std::string> cells{};
};

/// A measure's figures and verdicts, as both the terminal and the page show them.
std::vector<Column> columns_of(const Study& study, size_t measure);

std::string as_terminal_text(const Study& study);

/// Every such table starts with `csv_start`.
std::string as_csv(const Study& study);
inline constexpr std::string_view csv_start = "group,runs,left_out,";

/// Sections of a page.
std::string study_results(const Study& study);
std::string study_curves(const Study& study);
std::string study_runs(const Study& study);

/// The number that stands for a group, on its colour. The colours repeat.
std::string group_badge(size_t group);

}  // namespace lockstep::train::report
