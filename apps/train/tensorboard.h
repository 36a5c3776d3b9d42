#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/internal/files.h"

#include "train/records.h"

namespace lockstep::train {

/// A new file of scalars for TensorBoard, which shows all those of a folder as one run.
class EventFile {
 public:
  explicit EventFile(const std::filesystem::path& folder);

  /// Makes TensorBoard forget what earlier files have past this step. A new run calls it too, as
  /// one of TensorBoard's readers passes over the first such mark.
  void start_after(int64_t step);

  void add(const StepRecord& record);
  void add(const EpochRecord& record);
  void add(const dist::ValidationResult& validation, int64_t step);

 private:
  void add_scalars(int64_t step, const std::vector<std::pair<std::string, double>>& scalars);
  void add_event(int64_t step, const std::string& content);

  std::filesystem::path path_;
  internal::FileDescriptor file_;
};

/// Removes those that Lockstep wrote, and no others.
void remove_event_files(const std::filesystem::path& folder);

}  // namespace lockstep::train
