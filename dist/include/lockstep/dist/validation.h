#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "lockstep/dist/process_group.h"
#include "lockstep/nn/module.h"

namespace lockstep::dist {

struct Prediction {
  int64_t index = 0;
  int64_t label = 0;
  int64_t predicted = 0;
  int64_t classes_ahead = 0;  ///< How many score above the label. In a tie, lower ones do.
  double loss = 0;            ///< Cross-entropy, without label smoothing.
};

/// From a batch's logits, [N, classes]. `indices` are the samples' positions in the data set.
std::vector<Prediction> predictions_from(const Tensor& logits, const Tensor& labels,
                                         std::span<const int64_t> indices);

struct ValidationResult {
  int64_t samples = 0;
  int64_t correct_top1 = 0;
  int64_t correct_top5 = 0;
  double loss = 0;                        ///< The mean over the samples. NaN if there are none.
  std::vector<Prediction> predictions{};  ///< In the order of the data set.
};

/// Scores a classifier on a data set that is spread over the ranks, each sample exactly once.
/// If the batches do not depend on the number of ranks, neither does any bit of the result.
class Validation {
 public:
  /// A collective. Gives every rank the buffers of rank 0, and keeps `model` in evaluation mode
  /// for as long as this object lives.
  Validation(nn::Module& model, ProcessGroup& group);
  Validation(const Validation&) = delete;
  Validation& operator=(const Validation&) = delete;
  ~Validation();

  /// `indices` are the samples' positions in the data set. Ranks may have any number of batches.
  void score(const Tensor& inputs, const Tensor& labels, std::span<const int64_t> indices);

  /// A collective, with the same result on every rank. Throws if a sample was scored twice.
  ValidationResult finish();

 private:
  nn::Module& model_;
  ProcessGroup& group_;
  std::vector<std::pair<nn::Module*, bool>> modes_;
  std::vector<Prediction> predictions_;
};

/// Scores this rank's `batches`, such as an epoch of a loader with a data::ValidationSampler.
template <typename Batches>
ValidationResult validate(nn::Module& model, Batches&& batches, ProcessGroup& group) {
  Validation validation(model, group);
  for (const auto& batch : batches) validation.score(batch.images, batch.labels, batch.indices);
  return validation.finish();
}

}  // namespace lockstep::dist
