#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/dist/process_group.h"
#include "lockstep/train/checkpoint.h"

namespace lockstep::train {

struct Data;
struct Task;

/// How much training there is. It depends on the virtual ranks, and not on the world size.
struct Plan {
  int virtual_ranks = 1;
  int64_t samples_per_epoch = 0;  ///< On each virtual rank.
  int64_t samples_per_step = 0;   ///< On each virtual rank, except in an epoch's last step.
  int64_t steps_per_epoch = 0;
  int64_t first_step = 0;  ///< The steps that --start-epoch leaves out.
  int64_t last_step = 0;   ///< Where --epochs or --max-steps ends the run.
};

/// The result of a validation. It has the same bits on every rank, and on any world size.
struct Scores {
  int64_t samples = 0;
  std::map<std::string, double> means{};  ///< Of "loss" and each metric. NaN without samples.
  std::vector<int64_t> indices{};         ///< Of the samples in their data set, rising.
  std::map<std::string, std::vector<double>> by_sample{};  ///< In the order of the indices.
};

/// The state of fp16's gradient scaler.
struct LossScale {
  double scale = 0;
  int64_t skipped_steps = 0;  ///< Since the start of the run.
};

/// Figures of training on all ranks, over the steps since the last log line, an epoch or the run.
struct Log {
  int64_t epoch = 0;  ///< From 1.
  int64_t step = 0;   ///< The last of the steps, from 1.
  double lr = 0;      ///< Of that step.
  double loss = 0;    ///< The mean over the samples. For the run, those of its last epoch.
  double samples_per_second = 0;
  double seconds = 0;  ///< Without validation.
  std::optional<LossScale> loss_scale{};
  double bytes_sent_per_step = 0;  ///< By this rank. Logging, saving and validation do not count.
};

/// A request to stop, which all ranks follow after the same step.
struct Interrupt {
  int signal = 0;
  int rank = 0;  ///< The first of those that got it.
};

struct Result {
  int64_t steps = 0;         ///< Those before a resume too.
  bool has_trained = false;  ///< False for --evaluate, and if no epoch was left to begin.
  std::optional<Log> train{};
  std::optional<Scores> validation{};
  std::optional<Interrupt> interrupt{};
  std::map<std::string, Scores> final_validations{};  ///< By Task::FinalValidation::flag.
};

/// What a callback sees of its run. Every rank must make the calls that are collectives.
class Context {
 public:
  virtual const Task& task() const = 0;
  /// With rank 0's folder, the virtual ranks and the batch size settled.
  virtual const Options& options() const = 0;
  virtual dist::ProcessGroup& group() = 0;
  /// Leave it in the mode in which you find it. With --model-ema it holds the raw weights from
  /// on_epoch_start() to on_steps_end(), and their average at all other times.
  virtual nn::Module& model() = 0;
  /// Only the transforms and the model card may change, and count from the next epoch. So may the
  /// training set in on_epoch_start(), for another of the same size.
  virtual Data& data() = 0;
  virtual const Plan& plan() const = 0;
  virtual int64_t steps_done() const = 0;
  virtual int64_t epochs_done() const = 0;
  /// The cause for each sample that could not be read, by its name.
  virtual const std::map<std::string, std::string>& skipped_samples() const = 0;

  /// Rank 0 prints the line, clear of the progress bar. Broken UTF-8 is replaced, and control
  /// characters other than a line break or a tab are escaped.
  virtual void print(const std::string& line) = 0;
  /// The same on standard error, after "warning: ".
  virtual void warn(const std::string& line) = 0;
  /// Adds a key to details.json. docs/run-files.md lists those that the report draws.
  virtual void add_detail(const std::string& key, const std::string& json) = 0;

  /// A collective: rank 0 runs `action`. If that throws, all ranks do.
  virtual void on_rank_zero(const std::function<void()>& action) = 0;
  /// A collective: writes a file in each save folder, whole or not at all. Returns its SHA-256.
  virtual std::string save_weights(const std::string& file_name) = 0;
  /// A collective. It is written once all callbacks have seen the end of the step or the epoch.
  virtual void save_checkpoint() = 0;

 protected:
  ~Context() = default;
};

/// Follows a run. Every rank calls its callbacks at the same points, in the order below. The log,
/// the checkpoints, the best weights, early stopping and the report are callbacks too.
class Callback {
 public:
  virtual ~Callback() = default;

  /// Only in a run that resumes. Tensors arrive on the CPU.
  virtual void on_load(const CallbackState& /*state*/) {}
  /// Nothing has been written yet, so this is the place to refuse a run.
  virtual void on_setup(Context& /*context*/) {}
  /// The run's folder is there.
  virtual void on_start(Context& /*context*/) {}

  /// After a resume, this may be in the middle of the epoch.
  virtual void on_epoch_start(Context& /*context*/) {}
  virtual void on_step_start(Context& /*context*/) {}
  /// Every --print-freq steps.
  virtual void on_log(Context& /*context*/, const Log& /*log*/) {}
  virtual void on_step_end(Context& /*context*/) {}
  /// After the epoch's last step, or the one at which the run stops.
  virtual void on_steps_end(Context& /*context*/) {}
  /// Like the next, also at --max-steps.
  virtual void on_validation_end(Context& /*context*/, const Scores& /*scores*/) {}
  /// At --max-steps, epochs_done() may still be below the log's epoch.
  virtual void on_epoch_end(Context& /*context*/, const Log& /*log*/,
                            const std::optional<Scores>& /*scores*/) {}
  /// After a task's on_epoch_end(), if these weights have just been saved as the best so far.
  virtual void on_best_weights(Context& /*context*/, const Log& /*log*/, const Scores& /*scores*/) {
  }
  /// In place of on_epoch_end(), if the run breaks off with its state sound.
  virtual void on_interrupt(Context& /*context*/) {}
  /// Asked before each epoch, never within one. Training ends if it is true on any rank.
  virtual bool should_stop(Context& /*context*/) { return false; }

  /// After an interrupt too.
  virtual void on_end(Context& /*context*/, const Result& /*result*/) {}
  /// In place of on_end(). Other ranks may be gone, so it must use no collective, nor throw.
  virtual void on_error(Context& /*context*/) {}

  /// A few steps after any rank has passed over a sample. Throw to end the run.
  virtual void on_skip(Context& /*context*/, const std::string& /*cause*/) {}
  /// For each checkpoint. Rank 0's state is saved, and all ranks get it back.
  virtual void on_save(CallbackState& /*state*/) {}
};

}  // namespace lockstep::train
