#pragma once

#include <vector>

#include "lockstep/dist/validation.h"
#include "lockstep/train/task.h"

namespace lockstep::train {

/// Scores each validation sample exactly once, in batches that do not depend on the world size.
class Validator {
 public:
  using Evaluate = decltype(Task::evaluate);

  /// A collective. All of these must outlive it.
  Validator(const Task& task, const Evaluate& evaluate, const Options& options, const Data& data,
            nn::Module& model, dist::ProcessGroup& group);

  /// The same on all ranks, though the last round may have no batch for some.
  int64_t rounds() const { return rounds_; }
  /// Returns the samples that it passed over.
  std::vector<data::SkippedSample> score_round();
  /// A collective.
  Scores finish();

 private:
  const Task& task_;
  const Evaluate& evaluate_;
  const Options& options_;
  nn::Module& model_;
  std::vector<Variable> parameters_;
  dist::ProcessGroup& group_;
  dist::Validation evaluation_mode_;
  data::ValidationSampler sampler_;
  data::Loader loader_;
  data::Loader::Epoch batches_;
  int64_t rounds_;
  std::vector<std::string> names_ = {"loss"};
  std::vector<double> rows_;  ///< For each sample: its index, then a value for each name.
};

/// How many samples are right, by an accuracy.
int64_t count_correct(const Scores& scores, const std::string& metric);
double percent_correct(const Scores& scores, const std::string& metric);
/// If not, a balanced accuracy equals the plain one.
bool has_uneven_groups(const Scores& scores, const Metric& balanced);

inline const std::string& label_of(const Metric& metric) {
  return metric.label.empty() ? metric.name : metric.label;
}

}  // namespace lockstep::train
