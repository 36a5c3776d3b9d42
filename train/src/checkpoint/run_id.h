#pragma once

#include <string>

#include "lockstep/train/task.h"

#include "checkpoint/format.h"

/// Which checkpoints are of the same run.
namespace lockstep::train {

/// A hash of all that a new run's bits follow from: its settings, data and first weights. It is not
/// random, so that a machine which had to start again, for want of a checkpoint, is still in the
/// same run as one that comes back with it.
std::string new_run_id(const Task& task, const Options& options, const Fingerprints& data,
                       const nn::Module& model);

/// The recorded id or, for a run that began without one, a hash of its settings and data.
std::string run_id_of(const Task& task, const Checkpoint& checkpoint);

}  // namespace lockstep::train
