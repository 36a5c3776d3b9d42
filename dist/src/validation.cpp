#include "lockstep/dist/validation.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>

#include "lockstep/dist/ddp.h"
#include "lockstep/dist/gather_records.h"
#include "lockstep/internal/check.h"
#include "lockstep/nn/loss.h"

namespace lockstep::dist {

using lockstep::internal::require;

namespace {

int64_t classes_ahead_of(int64_t label, std::span<const float> logits) {
  // A model that gives NaN gets no credit.
  if (std::ranges::any_of(logits, [](float logit) { return std::isnan(logit); })) {
    return std::numeric_limits<int64_t>::max();
  }
  int64_t ahead = 0;
  for (int64_t c = 0; c < std::ssize(logits); ++c) {
    if (logits[c] > logits[label] || (logits[c] == logits[label] && c < label)) ++ahead;
  }
  return ahead;
}

}  // namespace

std::vector<Prediction> predictions_from(const Tensor& logits, const Tensor& labels,
                                         std::span<const int64_t> indices) {
  require(labels.numel() == std::ssize(indices), "validation: got {} labels but {} indices",
          labels.numel(), indices.size());
  const std::vector<float> losses =
      nn::cross_entropy(logits, labels, {.reduction = nn::Reduction::none}).value().to_vector();
  const std::vector<float> scores = logits.to_vector();
  const std::vector<int64_t> targets = labels.to_vector<int64_t>();
  const auto classes = static_cast<size_t>(logits.size(1));

  std::vector<Prediction> predictions;
  for (size_t i = 0; i < indices.size(); ++i) {
    const auto row = std::span(scores).subspan(i * classes, classes);
    predictions.push_back({.index = indices[i],
                           .label = targets[i],
                           .predicted = std::ranges::max_element(row) - row.begin(),
                           .classes_ahead = classes_ahead_of(targets[i], row),
                           .loss = losses[i]});
  }
  return predictions;
}

Validation::Validation(nn::Module& model, ProcessGroup& group) : model_(model), group_(group) {
  broadcast_buffers(model, group);
  model.for_each_module([&](const std::string& /*path*/, nn::Module& module) {
    modes_.emplace_back(&module, module.is_training());
  });
  model.eval();
}

Validation::~Validation() {
  // Parents come first, so a child that was in the other mode gets it back.
  for (const auto& [module, was_training] : modes_) module->train(was_training);
}

void Validation::score(const Tensor& inputs, const Tensor& labels,
                       std::span<const int64_t> indices) {
  if (indices.empty() && labels.numel() == 0) return;  // The loader left out the whole batch.
  const NoGrad no_grad;
  std::ranges::copy(predictions_from(model_(inputs).value(), labels, indices),
                    std::back_inserter(predictions_));
}

ValidationResult Validation::finish() {
  // Adding each rank's total would round differently for each world size. So every rank gets every
  // sample's result, and adds them in the order of the data set.
  ValidationResult result{.predictions = internal::gather_records(group_, predictions_)};
  std::ranges::sort(result.predictions, {}, &Prediction::index);
  const auto repeated = std::ranges::adjacent_find(result.predictions, {}, &Prediction::index);
  if (repeated != result.predictions.end()) {
    lockstep::internal::fail(
        "validation: sample {} was scored twice; a DistributedSampler repeats samples to even out "
        "the ranks, and a ValidationSampler does not",
        repeated->index);
  }

  for (const Prediction& prediction : result.predictions) {
    ++result.samples;
    if (prediction.classes_ahead < 1) ++result.correct_top1;
    if (prediction.classes_ahead < 5) ++result.correct_top5;
    result.loss += prediction.loss;
  }
  result.loss /= static_cast<double>(result.samples);
  return result;
}

}  // namespace lockstep::dist
