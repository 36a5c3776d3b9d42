#include <algorithm>
#include <cmath>

#include "report/study/study.h"

namespace lockstep::train::report {
namespace {

/// Shows the runs that are missing, since a mean of the survivors may flatter a setting.
std::string runs_cell(const Group& group, const Estimate& estimate) {
  const size_t all = group.counted.size() + group.left_out.size();
  return std::cmp_equal(estimate.count, all) ? std::to_string(all)
                                             : fmt::format("{} of {}", estimate.count, all);
}

std::string interval_cell(const Measure& measure, const Estimate& estimate) {
  const double margin = margin_of(estimate);
  if (std::isnan(margin)) return "–";
  return measure.shown(estimate.mean - margin) + " to " + measure.shown(estimate.mean + margin);
}

std::string p_cell(double p) {
  if (std::isnan(p)) return "–";
  return p < 1e-6 ? "<1e-06" : fmt::format("{:#.2g}", p);
}

}  // namespace

std::vector<Column> columns_of(const Study& study, size_t measure) {
  const Measure& figure = study.measures[measure];
  std::vector<Column> columns = {{"runs"}, {"mean"}, {"deviation"}, {"95% interval"},
                                 {"gap"},  {"p"},    {"verdict"}};
  const bool has_one_reference = std::ranges::all_of(study.references, [&](size_t reference) {
    return reference == study.references.front() || study.groups[reference].counted.empty();
  });
  bool has_difference = false;
  for (size_t g = 0; g < study.groups.size(); ++g) {
    const Estimate& estimate = study.estimates[g][measure];
    const auto [amount, p, verdict] = study.from_reference(g, measure);
    std::vector<std::string> row = {runs_cell(study.groups[g], estimate),
                                    figure.shown(estimate.mean), figure.shown(estimate.deviation),
                                    interval_cell(figure, estimate)};
    if (verdict != nullptr) {
      has_difference = true;
      const std::string to =
          has_one_reference ? "" : fmt::format(" to {}", study.references[g] + 1);
      row.insert(row.end(), {(amount > 0 ? "+" : "") + figure.shown(amount) + to, p_cell(p),
                             std::string(verdict->words)});
    }
    row.resize(columns.size());
    for (size_t c = 0; c < columns.size(); ++c) columns[c].cells.push_back(row[c]);
  }
  if (has_one_reference) columns[4].heading += fmt::format(" to {}", study.references.front() + 1);
  if (!has_difference) columns.resize(4);
  return columns;
}

}  // namespace lockstep::train::report
