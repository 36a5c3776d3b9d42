#include "report/html.h"
#include "report/line_chart.h"
#include "report/sections.h"

namespace lockstep::train::report {
namespace {

using Points = std::vector<Point>;

/// A short run has no logged step, and its epochs stand in.
Points by_step(const Run& run, double Record::*figure) {
  Points points;
  for (const Record& record : run.steps.empty() ? run.epochs : run.steps) {
    points.push_back({static_cast<double>(record.step), record.*figure});
  }
  return points;
}

Points scores_by(int64_t Record::*x, const Run& run, double Scores::*figure, double scale = 1) {
  Points points;
  for (const Record& record : run.epochs) {
    points.push_back({static_cast<double>(record.*x), record.validation.*figure * scale});
  }
  return points;
}

Points training_loss(const Run& run) {
  return by_step(run, &Record::loss);
}

Points validation_loss(const Run& run) {
  return scores_by(&Record::epoch, run, &Scores::loss);
}

Points top1(const Run& run) {
  return scores_by(&Record::epoch, run, &Scores::top1, 100);
}

Points learning_rate(const Run& run) {
  return by_step(run, &Record::lr);
}

Points throughput(const Run& run) {
  return by_step(run, &Record::images_per_second);
}

std::string accuracy_chart(std::string lesson, std::vector<Series> series) {
  return draw(LineChart{.title = "Validation accuracy",
                        .lesson = std::move(lesson),
                        .x_label = "epoch",
                        .series = std::move(series),
                        .scale = Scale::percent});
}

std::string learning_rate_chart(std::vector<Series> series) {
  return draw(LineChart{.title = "Learning rate",
                        .lesson = "How far a step moves the weights along the averaged gradient. "
                                  "The loss often drops when the rate does.",
                        .x_label = "step",
                        .series = std::move(series)});
}

std::string throughput_chart(std::vector<Series> series, std::string remark) {
  return draw(LineChart{.title = "Images per second",
                        .lesson = "All ranks together, without validation. They move in lockstep, "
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

std::string curves(const Run& run) {
  const std::string loss = draw(LineChart{
      .title = "Loss",
      .lesson = "The training loss is the mean over all ranks, and should fall. If the validation "
                "loss rises meanwhile, the model is learning its samples by heart.",
      .x_label = "step",
      .series = {{"training", training_loss(run), 0},
                 {"validation", scores_by(&Record::step, run, &Scores::loss), 1}},
      .scale = Scale::loss});

  std::vector<Series> accuracies = {{"top-1", top1(run), 0}};
  std::string lesson = "The share of unseen samples that the model gets right, each counted once.";
  if (run.has_useful_top5()) {
    accuracies.push_back({"top-5", scores_by(&Record::epoch, run, &Scores::top5, 100), 1});
    lesson += " Top-5 allows it five guesses.";
  }
  const std::string link =
      run.simulated_link.empty() ? "" : fmt::format("Over a {}.", run.simulated_link.shortened());
  return curves_section(loss + accuracy_chart(lesson, accuracies) +
                            learning_rate_chart({{"learning rate", learning_rate(run), 0}}) +
                            throughput_chart({{"all ranks", throughput(run), 0}}, warning(link)),
                        !run.steps.empty());
}

std::string compared_curves(const Runs& runs) {
  const auto of_each_run = [&](Points (*points_of)(const Run&)) {
    std::vector<Series> series(runs.size());
    for (size_t i = 0; i < runs.size(); ++i) series[i] = {run_badge(i), points_of(runs[i]), i};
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
      .lesson = "Runs with the same bits lie exactly on each other. A run with a larger global "
                "batch takes fewer steps for an epoch.",
      .x_label = "step",
      .series = of_each_run(training_loss),
      .scale = Scale::loss});
  charts += draw(LineChart{.title = "Validation loss",
                           .lesson = "The loss on unseen samples. Where it turns upwards, a model "
                                     "has begun to learn its training samples by heart.",
                           .x_label = "epoch",
                           .series = of_each_run(validation_loss),
                           .scale = Scale::loss});
  charts += accuracy_chart(
      "Top-1, after each epoch. Another seed alone moves it, so do not trust a small gap.",
      of_each_run(top1));
  charts += learning_rate_chart(of_each_run(learning_rate));
  charts +=
      throughput_chart(of_each_run(throughput),
                       simulated.empty() ? "" : warning("Over a simulated link:" + simulated));
  return curves_section(charts, has_logged_steps);
}

}  // namespace lockstep::train::report
