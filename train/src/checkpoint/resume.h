#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/train/task.h"

#include "checkpoint/format.h"

/// Finding the checkpoint that a run goes on from, and making sure that it is the same run.
namespace lockstep::train {

struct Resume {
  /// What this rank's folder holds in the checkpoint's place.
  enum class Own : uint8_t {
    other,    ///< Nothing, or what only --overwrite may replace.
    behind,   ///< The same run, at this point or an earlier one.
    damaged,  ///< A file that was passed over.
  };

  std::filesystem::path path{};  ///< On the machine of `rank`.
  int rank = 0;
  Checkpoint checkpoint{};
  std::string bytes{};  ///< Of the file, until the folders have it.
  Own own = Own::other;
  std::vector<std::string> warnings{};
};

/// A collective: gives all ranks the checkpoint, if there is to be one. Rank 0 reads a file that
/// --resume names. Otherwise it is the newest in any rank's folder. A restart without --save-dir
/// takes the folder of its earlier attempt.
std::optional<Resume> find_checkpoint(const Task& task, Options& options,
                                      dist::ProcessGroup& group);

/// Throws an InputError that names the file.
Checkpoint decode_or_refuse(const std::filesystem::path& path, const std::string& bytes);

/// Takes the virtual ranks from the checkpoint, unless they were given.
void inherit_virtual_ranks(Options& options, const Resume& resume, int world_size);

/// Without --bucket-mb, a run keeps the one it had: a hook's state may follow the buckets.
void inherit_bucket_size(Options& options, const Resume& resume);

std::string recorded_precision(const Resume& resume);

/// Applies each flag's rule for a resume. Throws an InputError that names what has changed. Where
/// --precision auto chose, that choice stands.
void continue_run(const Task& task, Options& options, const Resume& resume, bool is_precision_auto);

/// For --evaluate, which takes only the weights: the task's own flags that were set for training.
void note_trained_flags(const Task& task, const Options& options, const Resume& resume,
                        std::vector<std::string>& notes);

/// Throws if the data has changed, and notes the changes that are allowed.
void compare_with(const Resume& resume, const Options& options, const Provenance& now,
                  std::vector<std::string>& notes);

bool stretches_schedule(const Options& options, const Resume& resume);

}  // namespace lockstep::train
