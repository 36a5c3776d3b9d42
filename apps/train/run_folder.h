#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/internal/files.h"
#include "lockstep/nn/module.h"

#include "train/flags.h"
#include "train/records.h"

namespace lockstep::train {

/// The files of a run. Only rank 0 has one.
class RunFolder {
 public:
  /// Creates and locks the folder, so that a run which could not save its results does not start.
  RunFolder(const std::string& app_name, const Config& config);

  const std::filesystem::path& path() const { return path_; }

  /// A line of metrics.jsonl.
  void append(const StepRecord& record);
  void append(const EpochRecord& record);

  /// Writes the model, or for an evaluation the predictions, and last the summary.
  void save_results(const nn::Module& model, const RunRecord& run, const std::vector<Flag>& flags,
                    const dist::Membership& self);

 private:
  void append_line(const std::string& line);

  std::string app_name_;
  bool is_evaluation_;
  std::filesystem::path path_;
  internal::FileDescriptor lock_;
  internal::FileDescriptor metrics_;
};

}  // namespace lockstep::train
