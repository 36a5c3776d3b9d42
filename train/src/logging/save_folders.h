#pragma once

#include <optional>
#include <string>
#include <vector>

#include "logging/run_folder.h"

namespace lockstep::train {

/// The folders of all ranks. Each has one writer, however many ranks see it. Rank 0 writes its own,
/// and the others are copies of that. All methods but own() are collectives.
class SaveFolders {
 public:
  /// `group` must outlive this object.
  explicit SaveFolders(dist::ProcessGroup& group) : group_(group) {}

  /// Settles --save-dir, then creates and locks the folders, so that a run which could not save its
  /// results does not start. If one is refused, none has changed. A resumed run brings its
  /// checkpoint and its logs into each. Returns warnings.
  std::vector<std::string> open(const std::string& task_name, Options& options,
                                const std::optional<Resume>& resume);

  /// Open on the writers.
  const RunFolder& own() const { return own_; }

  /// Makes in the copies the changes that rank 0 has made to its folder since the last call.
  void mirror();

  using Encode = std::string (*)(const Safetensors&);
  /// Gives the copies a file that rank 0 has written: `bytes`, which are encode(file). Only rank 0
  /// passes those two. The `common` tensors, which every rank has, are not sent.
  void copy_tensors(const std::string& name, Safetensors file, std::string bytes,
                    const StateDict& common, Encode encode);

 private:
  /// Returns whether this rank writes `folder`, and adds a warning if some rank's cannot be
  /// written.
  bool choose_writers(const std::filesystem::path& folder, std::vector<std::string>& warnings);
  bool writes_copy() const { return own_.is_open() && group_.rank() != 0; }

  dist::ProcessGroup& group_;
  RunFolder own_;
  bool has_copies_ = false;
};

}  // namespace lockstep::train
