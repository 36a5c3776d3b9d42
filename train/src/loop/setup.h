#pragma once

#include <optional>

#include "lockstep/train/task.h"

#include "checkpoint/resume.h"

namespace lockstep::train {

/// What a rank has made and checked before its run begins.
struct Prepared {
  Setup setup{};  ///< Without the weights, which are in the model now.
  std::shared_ptr<nn::Module> model{};
  Provenance provenance{};
  Plan plan{};  ///< Of an evaluation, only the virtual ranks.
  std::optional<Resume> resume{};
  std::string job{};     ///< See describe_job().
  std::string run_id{};  ///< On rank 0. See new_run_id().
};

/// A collective: finds what the run starts from, makes the data and the model, and makes sure that
/// all ranks have the same.
Prepared prepare(const Task& task, Options given, dist::ProcessGroup& group);

}  // namespace lockstep::train
