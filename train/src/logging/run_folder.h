#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/internal/files.h"

#include "checkpoint/resume.h"

namespace lockstep::train {

constexpr const char* default_parent_folder = "runs";

constexpr const char* checkpoint_name = "checkpoint.safetensors";
constexpr const char* weights_name = "model.safetensors";
constexpr const char* best_name = "best.safetensors";
constexpr const char* metrics_name = "metrics.jsonl";
constexpr const char* summary_name = "summary.json";
constexpr const char* predictions_name = "predictions.jsonl";
constexpr const char* details_name = "details.json";
constexpr const char* trace_name = "trace.json";
constexpr const char* report_name = "report.html";
constexpr const char* scale_name = "scale.html";
// TensorBoard's files have a time between these two.
constexpr std::string_view events_prefix = "events.out.tfevents.";
constexpr std::string_view events_suffix = ".lockstep";

/// Where a checkpoint has the hash of its best weights.
constexpr const char* best_sha256_key = "saved_sha256";

inline std::filesystem::path path_in_run(const Options& options, std::string_view name) {
  return std::filesystem::path(options.save_dir) / name;
}

/// False if either is missing.
bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b);
/// False also for a file that cannot even be looked for.
bool is_absent(const std::filesystem::path& path);

std::vector<std::string> event_files_in(const std::filesystem::path& folder);
/// Whether the folder has that very checkpoint. Its path means something only to its `is_reader`.
bool holds(const std::filesystem::path& folder, const Resume& resume, bool is_reader);

/// A run's folder, which is held open and locked. So the run never writes into another folder that
/// has taken the name.
class RunFolder {
 public:
  /// Throws an InputError if another run has the folder.
  void lock(const std::filesystem::path& folder);
  bool is_open() const { return folder_.descriptor.is_open(); }

  // For a folder that does not hold the checkpoint from which the run is `continued`, if it is.
  /// Throws an InputError if it holds an earlier run, which may not be replaced.
  void require_room(const Options& options, const Resume* continued) const;
  void make_room(const Options& options, const Resume* continued) const;

  void remove_unfinished_files() const;

  /// Where the folder is now, as it may have been moved. Throws if it has been deleted.
  std::filesystem::path locate() const;

  /// The file appears whole or not at all.
  void write(std::string_view name, std::string_view bytes) const;
  void remove(const char* name) const;
  /// Like write(), but not among the recorded changes.
  void write_unrecorded(std::string_view name, std::string_view bytes) const;

  /// From now on each write, append and removal is kept, so that another folder can repeat it.
  void record_changes() { changes_.emplace(); }
  std::string take_changes();
  void apply_changes(std::string_view changes) const;

 private:
  friend class LogFile;

  void record(std::string_view kind, std::string_view name, std::string_view bytes) const;

  internal::OpenFolder folder_;
  mutable std::optional<std::string> changes_;
};

/// A file that grows a record at a time.
class LogFile {
 public:
  LogFile(const RunFolder& folder, const std::string& name);
  void append(std::string_view record);

 private:
  const RunFolder& folder_;
  std::string name_;
  std::filesystem::path path_;
  internal::FileDescriptor file_;
};

}  // namespace lockstep::train
