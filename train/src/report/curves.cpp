#include <functional>

#include "report/charts.h"
#include "report/sections.h"

namespace lockstep::train::report {
namespace {

using Points = std::vector<Point>;

Points points_of(const std::vector<Record>& records, int64_t Record::* x, const auto& y) {
  Points points;
  for (const Record& record : records) {
    points.push_back({static_cast<double>(record.*x), std::invoke(y, record)});
  }
  return points;
}

std::string metric_chart(const Metric& metric, std::string caption, std::vector<Series> series) {
  return draw(LineChart{.title = is_top1(metric) ? "Validation accuracy" : title_of(metric),
                        .caption = std::move(caption),
                        .x_label = "epoch",
                        .series = std::move(series),
                        .scale = metric.is_accuracy ? Scale::percent : Scale::from_zero});
}

std::string metric_chart(const Metric& metric, const Run& run) {
  std::vector<Series> series = {{metric.label.shortened().escaped(), by_epoch(run, metric), 0}};
  std::string caption =
      metric.is_accuracy
          ? "The share of unseen samples that the model gets right, each counted once."
          : "The mean over the unseen samples, each counted once.";
  if (metric.is_balanced)
    caption =
        "The mean of each class's share of right answers, so a rare class counts as much as a "
        "common one.";
  if (const Metric* top5 = useful_top5(run); top5 && is_top1(metric)) {
    series.push_back({top5->label.shortened().escaped(), by_epoch(run, *top5), 1});
    caption += " Top-5 allows it five guesses.";
  }
  return metric_chart(metric, caption, series);
}

std::string learning_rate_chart(std::vector<Series> series) {
  return draw(LineChart{.title = "Learning rate",
                        .caption = "How far a step moves the weights along the averaged gradient. "
                                   "The loss often drops when the rate does.",
                        .x_label = "step",
                        .series = std::move(series)});
}

std::string throughput_chart(std::span<const Run> runs, std::vector<Series> series,
                             std::string remark) {
  return draw(LineChart{.title = throughput_title(runs),
                        .caption = "All ranks together, without validation. They move in lockstep, "
                                   "so a dip on one rank is a dip for all.",
                        .x_label = "step",
                        .series = std::move(series),
                        .remark = std::move(remark)});
}

std::string curves_section(const std::string& charts, bool has_logged_steps) {
  if (charts.empty()) return "";
  const std::string hint =
      has_logged_steps ? ""
                       : note(
                             "No step was logged, so a point is a whole epoch and the learning "
                             "rate is unknown. A smaller <code>--print-freq</code> logs more.");
  return section("Learning", "",
                 fmt::format("{}<div class=\"columns\">\n{}</div>\n", hint, charts));
}

}  // namespace

Points by_step(const Run& run, double Record::* figure) {
  return points_of(run.steps.empty() ? run.epochs : run.steps, &Record::step, figure);
}

Points validation_loss(const Run& run, int64_t Record::* x) {
  return points_of(run.epochs, x, [](const Record& record) { return record.validation.loss; });
}

Points by_epoch(const Run& run, const Metric& metric) {
  return points_of(run.epochs, &Record::epoch, [&](const Record& record) {
    return record.validation.of(metric).value_or(unknown) * (metric.is_accuracy ? 100 : 1);
  });
}

std::string curves(const Run& run) {
  std::string charts = draw(LineChart{
      .title = "Loss",
      .caption = "The training loss is the mean over all ranks, and should fall. If the validation "
                 "loss rises meanwhile, the model is learning its samples by heart.",
      .x_label = "step",
      .series = {{"training", by_step(run, &Record::loss), 0},
                 {"validation", validation_loss(run, &Record::step), 1}},
      .scale = Scale::loss});

  for (const Metric& metric : main_metrics({&run, 1})) charts += metric_chart(metric, run);
  charts += learning_rate_chart({{"learning rate", by_step(run, &Record::lr), 0}});
  const std::string link =
      run.simulated_link.empty() ? "" : fmt::format("Over a {}.", run.simulated_link.shortened());
  charts += throughput_chart(
      {&run, 1}, {{"all ranks", by_step(run, &Record::images_per_second), 0}}, warning(link));
  return curves_section(charts, !run.steps.empty());
}

std::string compared_curves(const Runs& runs) {
  const auto of_each_run = [&](const auto& curve, const auto& of_what) {
    std::vector<Series> series(runs.size());
    for (size_t i = 0; i < runs.size(); ++i) series[i] = {run_badge(i), curve(runs[i], of_what), i};
    return series;
  };
  std::string simulated;
  bool has_logged_steps = false;
  for (size_t i = 0; i < runs.size(); ++i) {
    if (!runs[i].simulated_link.empty()) simulated += " " + run_badge(i);
    has_logged_steps = has_logged_steps || !runs[i].steps.empty();
  }
  std::string charts = draw(LineChart{
      .title = "Training loss",
      .caption = "Runs with the same bits lie exactly on each other. A run with a larger global "
                 "batch takes fewer steps for an epoch.",
      .x_label = "step",
      .series = of_each_run(by_step, &Record::loss),
      .scale = Scale::loss});
  charts += draw(LineChart{.title = "Validation loss",
                           .caption = "The loss on unseen samples. Where it turns upwards, a model "
                                      "has begun to learn its training samples by heart.",
                           .x_label = "epoch",
                           .series = of_each_run(validation_loss, &Record::epoch),
                           .scale = Scale::loss});
  for (const Metric& metric : main_metrics(runs)) {
    const std::string caption = fmt::format(
        "{}, after each epoch. Another seed alone moves it, so do not trust a small gap.",
        metric.is_accuracy ? metric.label.shortened().capitalised() : Text("The mean"));
    charts += metric_chart(metric, caption, of_each_run(by_epoch, metric));
  }
  charts += learning_rate_chart(of_each_run(by_step, &Record::lr));
  charts +=
      throughput_chart(runs, of_each_run(by_step, &Record::images_per_second),
                       simulated.empty() ? "" : warning("Over a simulated link:" + simulated));
  return curves_section(charts, has_logged_steps);
}

}  // namespace lockstep::train::report
