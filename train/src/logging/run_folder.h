#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "lockstep/internal/files.h"

#include "checkpoint/resume.h"

namespace lockstep::train {

constexpr const char* checkpoint_name = "checkpoint.safetensors";
constexpr const char* weights_name = "model.safetensors";
constexpr const char* best_name = "best.safetensors";
constexpr const char* metrics_name = "metrics.jsonl";
constexpr const char* summary_name = "summary.json";
constexpr const char* predictions_name = "predictions.jsonl";
constexpr const char* details_name = "details.json";
constexpr const char* trace_name = "trace.json";
constexpr const char* report_name = "report.html";
// TensorBoard's files have a time between these two.
constexpr std::string_view events_prefix = "events.out.tfevents.";
constexpr std::string_view events_suffix = ".lockstep";

/// Where a checkpoint has the hash of its best weights.
constexpr const char* best_sha256_key = "saved_sha256";

inline std::filesystem::path path_in_run(const Options& options, std::string_view name) {
  return std::filesystem::path(options.save_dir) / name;
}

/// The file appears whole or not at all.
inline void write_to_run(const Options& options, std::string_view name, std::string_view bytes) {
  internal::write_file_atomically(path_in_run(options, name), bytes);
}

/// False if either is missing.
bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b);

/// A file that grows a record at a time.
class LogFile {
 public:
  explicit LogFile(std::filesystem::path path);
  void append(std::string_view record);

 private:
  std::filesystem::path path_;
  internal::FileDescriptor file_;
};

/// Settles --save-dir, then creates and locks the folder, so that a run which could not save its
/// results does not start. A resumed run takes over the metrics and the best weights from beside
/// its checkpoint. Returns the lock.
internal::FileDescriptor open_run_folder(const std::string& task_name, Options& options,
                                         const std::optional<Resume>& resume);

}  // namespace lockstep::train
