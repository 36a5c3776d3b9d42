#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "lockstep/internal/files.h"

#include "train/resume.h"

namespace lockstep::train {

constexpr const char* model_name = "model.safetensors";
constexpr const char* best_name = "best.safetensors";
constexpr const char* summary_name = "summary.json";
constexpr const char* predictions_name = "predictions.jsonl";
constexpr const char* details_name = "details.json";
constexpr const char* trace_name = "trace.json";
constexpr const char* report_name = "report.html";

/// False if either is missing.
bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b);

/// The folder of a run. Only rank 0 has one.
class RunFolder {
 public:
  /// Creates and locks the folder, so that a run which could not save its results does not start.
  /// A resumed run takes over the metrics and the best weights from beside its checkpoint.
  RunFolder(const std::string& app_name, const Config& config, const std::optional<Origin>& origin);

  const std::filesystem::path& path() const { return path_; }

  /// The file appears whole or not at all.
  void write(std::string_view name, std::string_view bytes) const;
  void append_to_metrics(const std::string& line);

 private:
  bool holds(const Origin& origin) const;
  void make_room(const Config& config) const;
  void open_metrics(const std::string& earlier_lines);

  std::filesystem::path path_;
  internal::FileDescriptor lock_;
  internal::FileDescriptor metrics_;
};

}  // namespace lockstep::train
