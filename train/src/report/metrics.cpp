#include <algorithm>

#include "report/sections.h"

namespace lockstep::train::report {
namespace {

const Metric* top5_beside_top1(const Run& run) {
  const auto found = std::ranges::find(run.metrics, "correct_top5", &Metric::key);
  return found != run.metrics.end() && std::ranges::any_of(run.metrics, is_top1) ? &*found
                                                                                 : nullptr;
}

}  // namespace

Metrics main_metrics(std::span<const Run> runs) {
  Metrics all;
  for (const Run& run : runs) {
    const Metric* top5 = top5_beside_top1(run);
    for (const Metric& metric : run.metrics) {
      const bool is_new = std::ranges::count(all, metric.key(), &Metric::key) == 0;
      if (is_new && &metric != top5) all.push_back(metric);
    }
  }
  return all;
}

Text plain_title_of(const Metric& metric) {
  const Text label = metric.label.shortened();
  if (!metric.is_accuracy) return Text("Validation " + label.bytes());
  const std::string title = label.capitalised().bytes();
  const bool says_so = title.ends_with("accuracy") || title.ends_with("Accuracy");
  return Text(says_so ? title : title + " accuracy");
}

std::string title_of(const Metric& metric) {
  return plain_title_of(metric).escaped();
}

std::string value_of(const Metric& metric, const Scores& scores) {
  const double value = scores.of(metric).value_or(unknown);
  return metric.is_accuracy ? as_percentage(value) : rounded(value);
}

std::string throughput_title(std::span<const Run> runs) {
  const Text& noun = runs.front().sample_noun;
  const bool is_shared = std::ranges::count(runs, noun, &Run::sample_noun) == std::ssize(runs);
  return fmt::format("{} per second", is_shared ? noun.shortened().capitalised() : Text("Samples"));
}

bool is_top1(const Metric& metric) {
  return metric.is_accuracy && metric.name == "top1";
}

const Metric* useful_top5(const Run& run) {
  return run.classes.empty() || run.classes.size() > 5 ? top5_beside_top1(run) : nullptr;
}

bool is_useless_top5(const Metric& metric, const Run& run) {
  return &metric == top5_beside_top1(run) && useful_top5(run) == nullptr;
}

}  // namespace lockstep::train::report
