#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "lockstep/dist/slow_link.h"

#include "explain/time_splitter.h"
#include "logging/console.h"
#include "logging/save_folders.h"
#include "loop/setup.h"
#include "loop/step.h"

namespace lockstep::train {

/// The parts of one rank's run, as its callbacks see them. The loop in trainer.cpp drives them.
class RunContext : public Context {
 public:
  /// A collective.
  RunContext(Task task, Options given, dist::ProcessGroup& real_group);
  RunContext(const RunContext&) = delete;
  RunContext& operator=(const RunContext&) = delete;
  virtual ~RunContext() = default;

  const Task& task() const override { return task_; }
  const Options& options() const override { return prepared_.setup.options; }
  dist::ProcessGroup& group() override { return tracer_; }
  nn::Module& model() override { return *prepared_.model; }
  Data& data() override { return prepared_.setup.data; }
  const Plan& plan() const override { return prepared_.plan; }
  int64_t steps_done() const override { return progress_.step; }
  int64_t epochs_done() const override { return progress_.epochs_done; }
  const std::map<std::string, std::string>& skipped_samples() const override {
    return progress_.skipped_samples;
  }

  void print(const std::string& line) override;
  void warn(const std::string& line) override;
  void add_detail(const std::string& key, const std::string& json) override;
  void on_rank_zero(const std::function<void()>& action) override;
  std::string save_weights(const std::string& file_name) override;
  void save_checkpoint() override;

 protected:
  /// Calls this method of every callback.
  template <typename... Parameters, typename... Arguments>
  void notify(void (Callback::*event)(Context&, Parameters...), const Arguments&... arguments) {
    for (size_t i = 0; i < callbacks_.size(); ++i) {
      is_in_task_callback_ = i < task_.callbacks.size();
      (*callbacks_[i].*event)(*this, arguments...);
    }
  }

  /// The last thing before the work itself, so that bad input leaves no folder behind.
  void open_folder();
  void note_skipped(const data::Dataset& dataset, const std::vector<data::SkippedSample>& samples);
  /// A collective: tells all ranks' callbacks of the samples that any has passed over.
  void share_skipped();
  /// A collective: brings the progress up to date, and throws if training has diverged.
  void flush();

  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  Task task_;
  Prepared prepared_;
  // Each wraps the one before. Training goes through the tracer.
  dist::ProcessGroup& real_group_;
  std::unique_ptr<dist::SlowLink> slow_link_;
  dist::Tracer tracer_;
  dist::DistributedDataParallel ddp_;
  WeightAverage average_;
  std::unique_ptr<TrainStep> step_;  ///< Null for --evaluate.
  Progress progress_;
  LossMeter meter_;
  std::vector<std::shared_ptr<Callback>> callbacks_;
  /// A task asked for a checkpoint before all callbacks had brought their state up to date.
  bool is_checkpoint_due_ = false;

 private:
  void add_own_callbacks();
  void restore(Resume& resume);
  /// A collective: rank 0 makes the file, and every folder gets it. `written` sees it on rank 0.
  void write_from_weights(const std::string& file_name, const std::function<Safetensors()>& make,
                          SaveFolders::Encode encode, const StateDict& common,
                          const std::function<void(const std::string&)>& written = {});

  bool is_in_task_callback_ = false;
  Console console_;
  EpochProfile profile_;
  SaveFolders folders_{tracer_};
  const RunFolder& folder_ = folders_.own();
  std::map<std::string, std::string> details_;
  std::string unshared_skips_;  ///< Names and causes, each ended by NUL.
};

}  // namespace lockstep::train
