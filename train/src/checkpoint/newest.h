#pragma once

#include <filesystem>
#include <optional>

#include "checkpoint/resume.h"

namespace lockstep::train {

/// A collective that writes nothing: each rank looks in its `folder`, unless that is empty, and all
/// get the newest whole checkpoint, if there is any. It is sent only if some rank does not have it.
/// Throws an InputError if the checkpoints are of different runs, or if none of them is whole.
std::optional<Resume> newest_checkpoint(const Task& task, const std::filesystem::path& folder,
                                        dist::ProcessGroup& group);

/// Whether `folder` has a checkpoint of the same run that is not past this one.
bool is_behind(const Task& task, const std::filesystem::path& folder, const Checkpoint& checkpoint);

}  // namespace lockstep::train
