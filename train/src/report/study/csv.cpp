#include <algorithm>
#include <cmath>
#include <set>

#include "report/csv_field.h"
#include "report/study/study.h"

namespace lockstep::train::report {
namespace {

std::string number_field(double number) {
  return std::isnan(number) ? "" : fmt::format("{:.12g}", number);
}

/// Each column's name, and the group's field in it.
using Fields = std::vector<std::pair<std::string, std::string>>;

void add_figures(Fields& fields, const std::string& name, const Estimate& estimate, double p) {
  const double margin = margin_of(estimate);
  fields.insert(fields.end(), {{name + "_mean", number_field(estimate.mean)},
                               {name + "_std", number_field(estimate.deviation)},
                               {name + "_ci_low", number_field(estimate.mean - margin)},
                               {name + "_ci_high", number_field(estimate.mean + margin)},
                               {name + "_p", number_field(p)}});
}

Fields figures_of(const Study& study, size_t g) {
  Fields fields;
  const Verdict* verdict = nullptr;
  for (size_t m = 0; m < study.measures.size(); ++m) {
    const Difference difference = study.from_reference(g, m);
    add_figures(fields, study.measures[m].name, study.estimates[g][m], difference.p_value);
    if (verdict == nullptr) verdict = difference.verdict;
  }
  // A script may count on these columns, whatever the task.
  if (std::ranges::count(study.measures, "top1", &Measure::name) == 0)
    add_figures(fields, "top1", {}, unknown);
  std::string seeds;
  for (const Trial& trial : study.groups[g].counted)
    seeds += (seeds.empty() ? "" : " ") + seed_of(trial).bytes();
  fields.insert(fields.end(), {{"compared_with",
                                verdict != nullptr ? std::to_string(study.references[g] + 1) : ""},
                               {"verdict", verdict != nullptr ? csv_field(verdict->words) : ""},
                               {"seeds", csv_field(seeds)}});
  return fields;
}

Fields fields_of(const Study& study, size_t g) {
  const Group& group = study.groups[g];
  Fields fields = {{"group", std::to_string(g + 1)},
                   {"runs", std::to_string(group.counted.size())},
                   {"left_out", std::to_string(group.left_out.size())}};
  Fields figures = figures_of(study, g);
  Fields settings;
  for (const auto& [key, value] : group.settings)
    settings.emplace_back(key,
                          value.is_number ? value.text.bytes() : csv_field(value.text.bytes()));

  // If a setting has the name of another column, it is the setting that gives way.
  std::set<std::string> names;
  for (Fields* part : {&fields, &figures, &settings}) {
    for (auto& [name, field] : *part) {
      while (!names.insert(csv_field(name)).second) name += '_';
    }
  }
  fields.insert(fields.end(), settings.begin(), settings.end());
  fields.insert(fields.end(), figures.begin(), figures.end());
  return fields;
}

}  // namespace

std::string as_csv(const Study& study) {
  std::string header;
  std::string rows;
  for (size_t g = 0; g < study.groups.size(); ++g) {
    for (const auto& [name, field] : fields_of(study, g)) {
      if (g == 0) header += csv_field(name) + ',';
      rows += field + ',';
    }
    rows.back() = '\n';
  }
  header.back() = '\n';
  return header + rows;
}

}  // namespace lockstep::train::report
