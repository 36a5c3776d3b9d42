#include <algorithm>
#include <cmath>
#include <filesystem>

#include <fmt/format.h>

#include "lockstep/internal/check.h"

#include "logging/run_folder.h"
#include "loop/agreement.h"
#include "loop/own_callbacks.h"
#include "loop/validator.h"
#include "options/flag.h"

namespace lockstep::train {
namespace {

/// The best value of the monitored metric so far: a count if that is an accuracy, else a mean.
class BestScore {
 public:
  BestScore(const Task& task, const Setup& setup, const std::string& key_prefix) {
    const std::string& monitor = setup.monitor.empty() ? task.monitor : setup.monitor;
    const auto found = std::ranges::find(task.metrics, monitor, &Metric::name);
    if (found != task.metrics.end() && found->kind != Metric::Kind::detail) metric_ = *found;
    internal::require(metric_.name == monitor,
                      "Setup: the monitor \"{}\" is neither the loss, a mean nor an accuracy",
                      monitor);
    key_ = key_prefix + monitor;
  }

  /// Takes the score if it is better. One that is not finite never is.
  bool improve(const std::optional<Scores>& scores) {
    if (!scores) return false;
    const bool is_count = metric_.kind == Metric::Kind::accuracy;
    const double mean = scores->means.at(metric_.name);
    if (!is_count && !std::isfinite(mean)) return false;
    const Value score = is_count ? Value(count_correct(*scores, metric_.name)) : Value(mean);
    const bool wants_more = metric_.kind != Metric::Kind::mean || metric_.higher_is_better;
    if (best_.index() == score.index() && (wants_more ? score <= best_ : score >= best_))
      return false;
    best_ = score;
    return true;
  }

  void forget() { best_ = {}; }
  void save(CallbackState& state) const { state.values[key_] = best_; }
  void load(const CallbackState& state) {
    if (state.values.contains(key_)) best_ = state.values.at(key_);
  }

  const std::string& label() const { return label_of(metric_); }
  std::string in_words() const {
    if (const auto* mean = std::get_if<double>(&best_))
      return fmt::format("{} {:.4g}", label(), *mean);
    return to_string(best_) + " correct";
  }

 private:
  Metric metric_{.name = "loss", .label = "the validation loss"};
  std::string key_;
  Value best_;
};

class Checkpoints final : public Callback {
 public:
  void on_step_end(Context& run) override {
    const int64_t step = run.steps_done();
    const bool ends_epoch = step % run.plan().steps_per_epoch == 0 || step == run.plan().last_step;
    const std::optional<int64_t> every = run.options().checkpoint_every;
    if (every && step % *every == 0 && !ends_epoch) run.save_checkpoint();
  }

  void on_epoch_end(Context& run, const Log& /*log*/,
                    const std::optional<Scores>& /*scores*/) override {
    run.save_checkpoint();
  }

  void on_interrupt(Context& run) override { run.save_checkpoint(); }

  void on_end(Context& run, const Result& result) override {
    if (!result.has_trained) run.save_checkpoint();
  }
};

class BestWeights final : public Callback {
 public:
  BestWeights(const Task& task, const Setup& setup, OnBestWeights on_saved)
      : best_(task, setup, "saved_"), on_saved_(std::move(on_saved)) {}

  void on_start(Context& run) override {
    if (sha256_.empty()) return;
    std::error_code counts_as_missing;
    const bool is_there = exists(path_in_run(run.options(), best_name), counts_as_missing);
    if (from_rank_zero(run.group(), int64_t{is_there}) != 0) return;
    run.print(
        fmt::format("note: the best weights so far, with {}, are not beside the checkpoint; {} "
                    "will be the best "
                    "from here on",
                    best_.in_words(), best_name));
    best_.forget();
    sha256_.clear();
  }

  void on_epoch_end(Context& run, const Log& log, const std::optional<Scores>& scores) override {
    if (!scores || !best_.improve(scores)) return;
    sha256_ = run.save_weights(best_name);
    on_saved_(log, *scores);
  }

  void on_save(CallbackState& state) override {
    best_.save(state);
    state.values[best_sha256_key] = sha256_;
  }

  void on_load(const CallbackState& state) override {
    best_.load(state);
    sha256_ = state.get<std::string>(best_sha256_key);
  }

 private:
  BestScore best_;
  OnBestWeights on_saved_;
  std::string sha256_;
};

class EarlyStopping final : public Callback {
 public:
  EarlyStopping(const Task& task, const Setup& setup)
      : best_(task, setup, "best_"), best_epoch_(setup.options.start_epoch) {}

  /// Only whole epochs count, so that a stop at --max-steps does not change where the run ends.
  void on_epoch_end(Context& run, const Log& log, const std::optional<Scores>& scores) override {
    if (log.epoch == run.epochs_done() && best_.improve(scores)) best_epoch_ = log.epoch;
  }

  bool should_stop(Context& run) override {
    const std::optional<int64_t> patience = run.options().patience;
    if (!patience || run.epochs_done() - best_epoch_ < *patience) return false;
    run.print(fmt::format("stopping early: {} has not improved since epoch {}", best_.label(),
                          best_epoch_));
    return true;
  }

  void on_save(CallbackState& state) override {
    best_.save(state);
    state.values["best_epoch"] = best_epoch_;
  }

  void on_load(const CallbackState& state) override {
    best_.load(state);
    best_epoch_ = state.get("best_epoch", best_epoch_);
  }

 private:
  BestScore best_;
  int64_t best_epoch_;
};

}  // namespace

std::shared_ptr<Callback> checkpoints() {
  return std::make_shared<Checkpoints>();
}

std::shared_ptr<Callback> best_weights(const Task& task, const Setup& setup,
                                       OnBestWeights on_saved) {
  return std::make_shared<BestWeights>(task, setup, std::move(on_saved));
}

std::shared_ptr<Callback> early_stopping(const Task& task, const Setup& setup) {
  return std::make_shared<EarlyStopping>(task, setup);
}

}  // namespace lockstep::train
