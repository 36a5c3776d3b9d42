#include "loop/validator.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <span>

#include "lockstep/autograd/autocast.h"
#include "lockstep/dist/gather_records.h"
#include "lockstep/internal/check.h"

#include "loop/device.h"
#include "loop/seeds.h"
#include "loop/step.h"

namespace lockstep::train {
namespace {

std::vector<double> column_of(const StateDict& metrics, const std::string& name, int64_t samples) {
  const auto found = metrics.find(name);
  internal::require(found != metrics.end() && found->second.defined(),
                    "Task: evaluate gave no \"{}\"", name);
  const Tensor& tensor = found->second;
  internal::require(tensor.shape() == Shape{samples},
                    "Task: \"{}\" must have a value for each sample, [{}], but has the shape {}",
                    name, samples, tensor.shape());
  const auto widened = [](const auto& all) { return std::vector<double>(all.begin(), all.end()); };
  return is_floating(tensor.dtype()) ? widened(tensor.to_vector())
                                     : widened(tensor.to_vector<int64_t>());
}

struct Tally {
  double correct = 0;
  double samples = 0;
};

std::map<double, Tally> tally_groups(const Scores& scores, const Metric& balanced) {
  const std::vector<double>& is_correct = scores.by_sample.at(balanced.of);
  const std::vector<double>& group = scores.by_sample.at(balanced.by);
  std::map<double, Tally> tallies;
  for (size_t i = 0; i < group.size(); ++i) {
    internal::require(!std::isnan(group[i]), "Task: \"{}\" makes groups, so it must not be NaN",
                      balanced.by);
    tallies[group[i]].correct += is_correct[i];
    ++tallies[group[i]].samples;
  }
  return tallies;
}

double balanced_accuracy(const Scores& scores, const Metric& balanced) {
  const std::map<double, Tally> tallies = tally_groups(scores, balanced);
  double sum = 0;
  for (const auto& [group, tally] : tallies) sum += tally.correct / tally.samples;
  return sum / static_cast<double>(tallies.size());
}

}  // namespace

Validator::Validator(const Task& task, const Evaluate& evaluate, const Options& options,
                     const Data& data, nn::Module& model, dist::ProcessGroup& group)
    : task_(task),
      evaluate_(evaluate),
      options_(options),
      model_(model),
      parameters_(model.parameters()),
      group_(group),
      evaluation_mode_(model, group),
      sampler_(data.validation->size(), {options.val_batch_size, group.rank(), group.size()}),
      loader_(*data.validation, sampler_,
              loader_options(options, data, data::Split::test, group.device())),
      batches_(loader_.epoch(0)),
      rounds_((data.validation->size() + options.val_batch_size * group.size() - 1) /
              (options.val_batch_size * group.size())) {
  for (const Metric& metric : task.metrics) {
    if (metric.kind != Metric::Kind::balanced) names_.push_back(metric.name);
  }
}

std::vector<data::SkippedSample> Validator::score_round() {
  const data::Batch batch = batches_.next().value_or(data::Batch());
  if (batch.indices.empty()) return batch.skipped;

  const Autocast autocast(compute_type(options_), parameters_);
  const NoGrad no_grad;
  // The same in each epoch, so that noise does not decide which weights are best.
  const Rng of_batch = rng_for(options_, Randomness::validation).fork(batch.indices.front());
  model_.reseed(of_batch.fork(0));
  Rng rng = of_batch.fork(1);
  StateDict metrics = evaluate_ ? evaluate_(model_, batch, rng, options_) : StateDict();
  if (!metrics.contains("loss"))
    metrics["loss"] = losses_of(task_, model_, batch, rng, options_).value();
  for (const auto& [name, tensor] : metrics) {
    internal::require(std::ranges::count(names_, name) > 0,
                      "Task: evaluate gave \"{}\", which is not among its metrics", name);
  }

  std::vector<std::vector<double>> columns = {{batch.indices.begin(), batch.indices.end()}};
  for (const std::string& name : names_) columns.push_back(column_of(metrics, name, batch.size()));
  for (int64_t sample = 0; sample < batch.size(); ++sample) {
    for (const std::vector<double>& column : columns) rows_.push_back(column[sample]);
  }
  return batch.skipped;
}

Scores Validator::finish() {
  // Adding each rank's total would round differently for each world size. So every rank gets every
  // sample's values, and adds them in the order of the data set.
  const std::vector<double> all = dist::internal::gather_records(group_, rows_);
  const size_t width = names_.size() + 1;
  std::vector<std::span<const double>> rows;
  for (size_t at = 0; at < all.size(); at += width)
    rows.push_back(std::span(all).subspan(at, width));
  std::ranges::sort(rows, {}, [](std::span<const double> row) { return row.front(); });

  Scores scores{.samples = std::ssize(rows)};
  for (const auto row : rows) scores.indices.push_back(static_cast<int64_t>(row.front()));
  for (size_t column = 1; column < width; ++column) {
    std::vector<double>& values = scores.by_sample[names_[column - 1]];
    for (const auto row : rows) values.push_back(row[column]);
    scores.means[names_[column - 1]] =
        std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(scores.samples);
  }
  for (const Metric& metric : task_.metrics) {
    if (metric.kind == Metric::Kind::balanced)
      scores.means[metric.name] = balanced_accuracy(scores, metric);
    if (metric.kind != Metric::Kind::accuracy) continue;
    for (const double value : scores.by_sample[metric.name]) {
      internal::require(value == 0 || value == 1,
                        "Task: the accuracy \"{}\" must be 0 or 1 for each sample, not {:g}",
                        metric.name, value);
    }
  }
  return scores;
}

int64_t count_correct(const Scores& scores, const std::string& metric) {
  return std::ranges::count(scores.by_sample.at(metric), 1.0);
}

bool has_uneven_groups(const Scores& scores, const Metric& balanced) {
  const std::map<double, Tally> tallies = tally_groups(scores, balanced);
  return std::ranges::any_of(tallies, [&](const auto& group) {
    return group.second.samples != tallies.begin()->second.samples;
  });
}

double percent_correct(const Scores& scores, const std::string& metric) {
  return 100 * static_cast<double>(count_correct(scores, metric)) /
         static_cast<double>(scores.samples);
}

}  // namespace lockstep::train
