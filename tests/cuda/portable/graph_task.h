#pragma once

#include <functional>
#include <memory>
#include <string>

#include "support/temp_folder.h"
#include "train/toy_task.h"

namespace lockstep::testing {

/// Trains on GPUs, with ranks as threads. The task is capturable, and has augmentation, batch norm,
/// dropout, noise in its loss, and a learning rate that changes in every step. An epoch has 50
/// pictures, in batches of 2.
class GraphRuns {
 public:
  FinishedRun train(int ranks, const std::string& flags, const TaskChange& change = {});

  /// Trains with and without --no-cuda-graph, and expects the same weights and loss. Returns the
  /// run without.
  FinishedRun expect_eager_bits(int ranks, const std::string& flags, const TaskChange& change = {});

 private:
  TempFolder folder_;
  int runs_ = 0;
};

/// Adds a callback that calls `action` before each step.
void before_each_step(train::Task& task, std::function<void(train::Context&)> action);

/// Has the task's loss pass through `change`.
void change_loss(train::Task& task, std::function<Variable(const Variable&, Rng&)> change);

}  // namespace lockstep::testing
