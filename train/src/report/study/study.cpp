#include "report/study/study.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/ranges.h>

#include "report/sections.h"

namespace lockstep::train::report {
namespace {

using Source = Measure::Source;

constexpr Verdict beyond_noise{
    "beyond the noise",
    "seeds alone seldom give such a gap, even among this many groups (Welch's test, p below 0.05 "
    "divided by the number of pairs)"};
constexpr Verdict borderline{
    "borderline",
    "p is below 0.05, but among this many groups chance alone can do that; train more seeds"};
constexpr Verdict within_noise{
    "within the noise",
    "seeds alone could give this gap (Welch's test, p of 0.05 or more); that does not show that "
    "the settings are equally good"};
constexpr Verdict one_seed{"too few seeds", "it takes two runs in each group to know the noise"};
constexpr Verdict no_spread{"no spread",
                            "all seeds gave the same figure, so the noise cannot be estimated"};

/// All that any counted run has. Which way a task's own mean is better is not on record, so those
/// follow the loss, and rank nothing.
std::vector<Measure> measures_in(const std::vector<Group>& groups) {
  std::vector<const Run*> runs;
  for (const Group& group : groups) {
    for (const Trial& trial : group.counted) runs.push_back(&trial.run);
  }
  std::vector<Measure> measures;
  const auto add = [&](const Measure& measure) {
    const auto has_it = [&](const Run* run) { return !std::isnan(measure.of(*run)); };
    const auto is_same = [&](const Measure& other) {
      return other.name == measure.name && other.is_accuracy() == measure.is_accuracy();
    };
    if (std::ranges::none_of(measures, is_same) && std::ranges::any_of(runs, has_it))
      measures.push_back(measure);
  };
  const auto add_with_tta = [&](Measure measure) {
    add(measure);
    measure.name += "_tta";
    measure.title = Text(measure.title.bytes() + with_tta);
    measure.source = Source::validation_tta;
    add(measure);
  };
  const auto add_metrics = [&](bool accuracies) {
    for (const Run* run : runs) {
      const bool is_classifier = std::ranges::any_of(run->metrics, is_top1);
      for (const Metric& metric : run->metrics) {
        if (metric.is_accuracy != accuracies || is_useless_top5(metric, *run)) continue;
        add_with_tta({metric.name, plain_title_of(metric), Source::validation, metric,
                      !is_classifier || is_top1(metric)});
      }
    }
  };
  add_metrics(true);
  add_with_tta({"loss", Text("Validation loss")});
  add_metrics(false);
  add({"train_loss", Text("Training loss"), Source::training});
  return measures;
}

bool can_rank(const Measure& measure) {
  return measure.source != Source::validation_tta && (measure.is_accuracy() || !measure.metric);
}

/// Sorts the groups, and makes a headline of the first figure that ranks each.
void rank_groups(Study& study) {
  std::vector<std::vector<double>> keys(study.groups.size());
  for (size_t g = 0; g < keys.size(); ++g) {
    const Text& set = study.groups[g].validation_set;
    const auto first_on_set = std::ranges::find(study.groups, set, &Group::validation_set);
    keys[g] = {study.groups[g].counted.empty() ? 1.0 : 0.0, set.empty() ? 1.0 : 0.0,
               static_cast<double>(first_on_set - study.groups.begin())};
    bool has_headline = false;
    for (size_t m = 0; m < study.measures.size(); ++m) {
      Measure& measure = study.measures[m];
      if (!can_rank(measure)) continue;
      const double mean = estimate_from(study.values(g, m)).mean;
      keys[g].push_back(std::isnan(mean) ? HUGE_VAL : mean * (measure.is_accuracy() ? -1 : 1));
      if (!std::isnan(mean) && !std::exchange(has_headline, true)) measure.is_headline = true;
    }
  }
  std::multimap<std::vector<double>, Group> ranked;
  for (size_t g = 0; g < keys.size(); ++g) ranked.emplace(keys[g], std::move(study.groups[g]));
  study.groups.clear();
  for (auto& [key, group] : ranked) study.groups.push_back(std::move(group));
}

void choose_references(Study& study) {
  const std::vector<Group>& groups = study.groups;
  for (auto group = groups.begin(); group != groups.end(); ++group) {
    const auto is_testable = [&](const Group& other) {
      return other.validation_set == group->validation_set && other.counted.size() > 1;
    };
    auto best = std::ranges::find_if(groups, is_testable);
    if (best == groups.end())
      best = std::ranges::find(groups, group->validation_set, &Group::validation_set);
    study.references.push_back(static_cast<size_t>(best - groups.begin()));
    if (is_testable(*group)) study.pairs += std::count_if(groups.begin(), group, is_testable);
  }
}

/// What a reader should know about runs that do count.
std::vector<std::string> doubts_about(const Study& study, size_t g) {
  const std::vector<Trial>& trials = study.groups[g].counted;
  std::vector<std::string> doubts;
  if (trials.empty()) return doubts;
  if (trials.front().run.outcome.validation.samples == 0)
    doubts.emplace_back("has no validation, so only its training loss is summed up");
  for (size_t m = 0; m < study.measures.size(); ++m) {
    const int64_t count = study.estimates[g][m].count;
    if (count == 0 || count == std::ssize(trials)) continue;
    doubts.push_back(fmt::format("has a finite {} in only {} of its {} runs",
                                 study.measures[m].name, count, trials.size()));
  }
  std::vector<const char*> mixed;
  for (const char* key : {"arithmetic", "commit", "gpu"}) {
    const auto entry = [&](const Trial& trial) {
      return trial.run.environment.contains(key) ? trial.run.environment.at(key) : Text();
    };
    if (std::ranges::count(trials, entry(trials.front()), entry) < std::ssize(trials))
      mixed.push_back(key);
  }
  if (!mixed.empty())
    doubts.push_back(fmt::format("mixes runs that differ in: {}", fmt::join(mixed, ", ")));
  std::set<std::string> caveats;
  for (const Trial& trial : trials) {
    for (const Text& caveat : trial.run.caveats) {
      if (!caveats.insert(caveat.bytes()).second) continue;
      doubts.push_back(fmt::format("counts {}, which has a caveat: {}", trial.run.name.bytes(),
                                   caveat.shortened(1000).bytes()));
    }
  }
  return doubts;
}

void add_warnings(Study& study) {
  for (size_t g = 0; g < study.groups.size(); ++g) {
    for (const Trial& trial : study.groups[g].left_out) {
      study.warnings.emplace_back(fmt::format("{} is left out of group {}, because {}",
                                              trial.run.name.bytes(), g + 1,
                                              trial.why_left_out.bytes()));
    }
    for (const std::string& doubt : doubts_about(study, g))
      study.warnings.emplace_back(fmt::format("group {} {}", g + 1, doubt));
  }
}

}  // namespace

double Measure::of(const Run& run) const {
  if (source == Source::training) return run.outcome.loss;
  const Scores& scores = source == Source::validation ? run.outcome.validation : run.validation_tta;
  return metric ? scores.of(*metric).value_or(unknown) * (is_accuracy() ? 100 : 1) : scores.loss;
}

std::string Measure::shown(double value) const {
  return is_accuracy() && !std::isnan(value) ? fmt::format("{:.2f}", value) : rounded(value);
}

std::vector<double> Study::values(size_t group, size_t measure) const {
  std::vector<double> all(groups[group].counted.size());
  std::ranges::transform(groups[group].counted, all.begin(),
                         [&](const Trial& trial) { return measures[measure].of(trial.run); });
  return all;
}

Difference Study::difference(size_t group, size_t other, size_t measure) const {
  const Estimate& first = estimates[group][measure];
  const Estimate& second = estimates[other][measure];
  if (group == other || first.count == 0 || second.count == 0 ||
      groups[group].validation_set != groups[other].validation_set)
    return {};
  const double amount = first.mean - second.mean;
  const double p = p_value_of_difference(first, second);
  if (std::isnan(p))
    return {amount, p, first.count > 1 && second.count > 1 ? &no_spread : &one_seed};
  if (p >= significance_level) return {amount, p, &within_noise};
  // Bonferroni's correction. It counts all pairs, because the results have chosen the reference.
  const bool survives = p * static_cast<double>(pairs) < significance_level;
  return {amount, p, survives ? &beyond_noise : &borderline};
}

Study study_of(Trials trials) {
  Study study{.groups = groups_of(std::move(trials.read)), .warnings = std::move(trials.warnings)};
  study.measures = measures_in(study.groups);
  rank_groups(study);
  study.estimates.resize(study.groups.size());
  for (size_t g = 0; g < study.groups.size(); ++g) {
    for (size_t m = 0; m < study.measures.size(); ++m)
      study.estimates[g].push_back(estimate_from(study.values(g, m)));
  }
  choose_references(study);
  add_warnings(study);
  return study;
}

std::string extent_of(const Study& study) {
  int64_t runs = 0;
  for (const Group& group : study.groups) runs += std::ssize(group.counted);
  return counted(runs, "run") + " in " + counted(std::ssize(study.groups), "group");
}

std::vector<std::string> meanings_of(const std::vector<Difference>& differences) {
  std::vector<std::string> sentences;
  for (const Verdict* verdict :
       {&within_noise, &borderline, &beyond_noise, &one_seed, &no_spread}) {
    if (std::ranges::count(differences, verdict, &Difference::verdict) > 0)
      sentences.push_back(fmt::format("{}: {}.", verdict->words, verdict->meaning));
  }
  return sentences;
}

}  // namespace lockstep::train::report
