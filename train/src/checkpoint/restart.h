#pragma once

#include <filesystem>
#include <string>

#include "lockstep/train/task.h"

/// A launcher or a scheduler may run a job again. Each gives the job a name, a checkpoint records
/// them all, and a later attempt goes on only from a checkpoint that has its name.
namespace lockstep::train {

/// What `lockstep launch --max-restarts` calls all attempts of a job. Empty without it.
std::string run_name_from_launcher();

/// For the checkpoint: the job's names, its attempt, and a hash of the options as they were given.
std::string describe_job(const Task& task, const Options& options);

bool is_restart(const Options& options);

/// A collective. On rank 0, the checkpoint of an earlier attempt of this job, or else empty.
std::filesystem::path checkpoint_of_earlier_attempt(const Task& task, const Options& options,
                                                    dist::ProcessGroup& group);

}  // namespace lockstep::train
