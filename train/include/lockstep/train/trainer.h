#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/train/task.h"

namespace lockstep::train {

/// The options from the arguments after the program's name, then the config file, then the task's
/// defaults. Returns nothing if it only had to print the help or the version.
std::optional<Options> parse_options(const Task& task, const std::vector<std::string>& arguments);

/// Meets the other ranks and takes a device, as the options say. See InitOptions::on_failure.
std::unique_ptr<dist::ProcessGroup> init_process_group(
    const Options& options, std::function<void(const std::string&)> on_failure = {});

/// One rank of a run. It handles no signal and never ends the process, so ranks can be threads.
class Trainer {
 public:
  /// A collective: makes the data and the model, and checks that all ranks have the same. It writes
  /// nothing. The group must outlive this object.
  Trainer(Task task, Options options, dist::ProcessGroup& group);
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;
  ~Trainer();

  /// Trains or evaluates, once. When a signal's number is stored in `interrupt` on any rank, all
  /// save a checkpoint and return.
  Result run(const std::atomic<int>& interrupt = {0});

  const Options& options() const;
  /// With --model-ema, the average.
  nn::Module& model();

 private:
  class Loop;

  std::unique_ptr<Loop> loop_;
};

}  // namespace lockstep::train
