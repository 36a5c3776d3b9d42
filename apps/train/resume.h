#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/dist/process_group.h"

#include "train/checkpoint.h"

/// Finding the checkpoint that a run goes on from, and making sure that it is the same run.
namespace lockstep::train {

constexpr const char* checkpoint_name = "checkpoint.safetensors";

struct Origin {
  std::filesystem::path path;  ///< On rank 0's machine.
  Checkpoint checkpoint;
};

/// A collective: rank 0 reads the checkpoint, if there is to be one, and gives it to the others.
std::optional<Origin> find_origin(const Config& config, dist::ProcessGroup& group);

/// Takes the virtual ranks from the checkpoint, unless they were given.
void inherit_virtual_ranks(Config& config, const Origin& origin, int world_size);

/// Takes --init-from and --pretrained from the checkpoint, so that the run's files keep saying what
/// it started from.
void inherit_start(Config& config, const Origin& origin);

bool stretches_schedule(const Config& config, const Origin& origin);

// These throw an InputError that names what has changed.
void require_same_run(const App& app, const Config& config, const Origin& origin);
void require_same_data(const Fingerprints& data, const Origin& origin);

/// What the user should know of the changes that are allowed.
std::vector<std::string> notes_on_changes(const Config& config, const Platform& platform,
                                          const Origin& origin);

}  // namespace lockstep::train
