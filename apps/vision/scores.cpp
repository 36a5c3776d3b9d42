#include "vision/scores.h"

#include <map>
#include <utility>

#include "lockstep/dist/validation.h"
#include "lockstep/tensor/ops.h"

#include "vision/review.h"

namespace lockstep::vision {
namespace {

StateDict evaluate(nn::Module& model, const data::Batch& batch) {
  const Tensor logits = model(batch.images).value();
  std::vector<float> losses;
  std::map<std::string, std::vector<int64_t>> columns;
  for (const dist::Prediction& sample :
       dist::predictions_from(logits, batch.labels, batch.indices)) {
    losses.push_back(static_cast<float>(sample.loss));
    columns["prediction"].push_back(sample.predicted);
    columns["top1"].push_back(sample.classes_ahead < 1 ? 1 : 0);
    columns["top5"].push_back(sample.classes_ahead < 5 ? 1 : 0);
  }
  const Tensor on_cpu = Tensor::from(logits.to_vector()).reshape(logits.shape());
  StateDict metrics = {{"loss", Tensor::from(losses)},
                       {"label", batch.labels},
                       {"probability", max(softmax(on_cpu, 1), {1})}};
  for (const auto& [name, values] : columns) metrics[name] = Tensor::from(values);
  return metrics;
}

}  // namespace

train::Task with_scores(train::Task task, std::function<const ModelCard&()> card) {
  using Kind = train::Metric::Kind;
  task.metrics = {{"label", Kind::detail},
                  {"prediction", Kind::detail},
                  {"probability", Kind::detail},
                  {"top1", Kind::accuracy, "top-1"},
                  {"top5", Kind::accuracy, "top-5"},
                  {.name = "balanced_top1",
                   .kind = Kind::balanced,
                   .label = "balanced accuracy",
                   .of = "top1",
                   .by = "label"}};
  task.evaluate = evaluate;
  task.monitor = "top1";
  task.model = [make = task.model, card](Rng& rng, train::Setup& setup) {
    train::Holder<nn::Module> model = make(rng, setup);
    if (card().classes.size() <= 5) setup.unprinted_metrics.emplace_back("top5");
    if (setup.options.extra.contains("balanced") && setup.options.get<bool>("balanced"))
      setup.monitor = "balanced_top1";
    return model;
  };
  task.callbacks.emplace_back(review_of_answers(std::move(card)));
  return task;
}

}  // namespace lockstep::vision
