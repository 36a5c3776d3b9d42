#include "vision/scores.h"

#include <map>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lockstep/dist/validation.h"

namespace lockstep::vision {
namespace {

StateDict evaluate(nn::Module& model, const data::Batch& batch) {
  std::vector<float> losses;
  std::map<std::string, std::vector<int64_t>> columns;
  for (const dist::Prediction& sample :
       dist::predictions_from(model(batch.images).value(), batch.labels, batch.indices)) {
    losses.push_back(static_cast<float>(sample.loss));
    columns["prediction"].push_back(sample.predicted);
    columns["top1"].push_back(sample.classes_ahead < 1 ? 1 : 0);
    columns["top5"].push_back(sample.classes_ahead < 5 ? 1 : 0);
  }
  StateDict metrics = {{"loss", Tensor::from(losses)}, {"label", batch.labels}};
  for (const auto& [name, values] : columns) metrics[name] = Tensor::from(values);
  return metrics;
}

/// Only the cells that are not zero, as there may be thousands of classes.
std::string confusion_as_json(const train::Scores& scores) {
  std::map<std::pair<double, double>, int64_t> counts;
  for (int64_t i = 0; i < scores.samples; ++i)
    ++counts[{scores.by_sample.at("label")[i], scores.by_sample.at("prediction")[i]}];
  std::vector<std::string> cells;
  cells.reserve(counts.size());
  for (const auto& [cell, count] : counts)
    cells.push_back(fmt::format("[{:.0f},{:.0f},{}]", cell.first, cell.second, count));
  return fmt::format("[{}]", fmt::join(cells, ","));
}

class ClassScores final : public train::Callback {
 public:
  explicit ClassScores(std::function<const ModelCard&()> card) : card_(std::move(card)) {}

  void on_setup(train::Context& run) override {
    run.add_detail("classes", classes_as_json(card_()));
    run.add_detail("confusion", "null");
  }

  void on_end(train::Context& run, const train::Result& result) override {
    if (!result.interrupt && result.validation)
      run.add_detail("confusion", confusion_as_json(*result.validation));
  }

 private:
  std::function<const ModelCard&()> card_;
};

}  // namespace

train::Task with_scores(train::Task task, std::function<const ModelCard&()> card) {
  using Kind = train::Metric::Kind;
  task.metrics = {{"label", Kind::detail},
                  {"prediction", Kind::detail},
                  {"top1", Kind::accuracy, "top-1"},
                  {"top5", Kind::accuracy, "top-5"}};
  task.evaluate = evaluate;
  task.monitor = "top1";
  task.callbacks.emplace_back(ClassScores(std::move(card)));
  return task;
}

}  // namespace lockstep::vision
