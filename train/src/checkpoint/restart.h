#pragma once

#include <filesystem>
#include <string>

#include "lockstep/dist/process_group.h"
#include "lockstep/train/options.h"

/// A launcher or a scheduler may run a command again. Each gives the job a name, a checkpoint
/// records them all, and a restarted job goes on only from a checkpoint that has its name.
namespace lockstep::train {

/// What `lockstep launch --max-restarts` calls all attempts of a job. Empty without it.
std::string run_name_from_launcher();

/// For the checkpoint.
std::string job_names();

bool is_restart(const Options& options);

/// A collective. On rank 0, the checkpoint of an earlier attempt of this job, or else empty.
std::filesystem::path checkpoint_of_earlier_attempt(const std::string& task_name,
                                                    const Options& options,
                                                    dist::ProcessGroup& group);

}  // namespace lockstep::train
