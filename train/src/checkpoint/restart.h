#pragma once

#include <filesystem>
#include <string>

#include "lockstep/train/task.h"

/// A launcher or a scheduler may run a job again. Each gives the job a name, a checkpoint records
/// them all, and a later attempt goes on only from a checkpoint that has its name.
namespace lockstep::train {

/// What `lockstep launch --max-restarts` calls all attempts of a job. Empty without it.
std::string run_name_from_launcher();
/// The default --save-dir under that name. Empty without one.
std::string folder_named_by_launcher(const Task& task);

/// A collective. For the checkpoint: the job's names on all ranks, its attempt, and a hash of the
/// options as they were given.
std::string describe_job(const Task& task, const Options& options, dist::ProcessGroup& group);

bool is_restart(const Options& options);

/// A collective: whether any rank has a checkpoint of an earlier attempt of this job. If so, and
/// rank 0 has no --save-dir, the ranks without one take that attempt's folder.
bool find_earlier_attempt(const Task& task, Options& options, dist::ProcessGroup& group);

}  // namespace lockstep::train
