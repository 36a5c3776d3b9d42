#pragma once

#include <memory>

#include "lockstep/train/callback.h"

/// The callbacks that keep a run's work. They use nothing that a task's own could not.
namespace lockstep::train {

/// After each epoch, every --checkpoint-every steps, and when the run breaks off.
std::shared_ptr<Callback> checkpoints();

/// Writes best.safetensors whenever the monitored metric is better than before.
std::shared_ptr<Callback> best_weights(const Task& task);

/// --patience.
std::shared_ptr<Callback> early_stopping(const Task& task, const Options& options);

}  // namespace lockstep::train
