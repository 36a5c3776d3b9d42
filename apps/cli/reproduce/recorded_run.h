#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "checkpoint/provenance.h"

namespace lockstep::cli {

/// Numbers as they are written, by their keys.
using Figures = std::map<std::string, std::string>;

/// A line of metrics.jsonl.
struct LoggedStep {
  int64_t step = 0;
  /// Two lines are comparable if this is the same. A mean loss depends on where it starts, and a
  /// resume may have changed --print-freq.
  std::string period{};
  Figures figures{};  ///< Those that do not depend on the speed.
};

/// What the files of a finished run say. A stranger may have written any of it.
struct RecordedRun {
  /// Empty if it is not set.
  std::string setting(const std::string& flag) const {
    return settings.contains(flag) ? settings.at(flag) : "";
  }
  bool has_switch(const std::string& flag) const { return setting(flag) == "true"; }

  std::filesystem::path folder{};
  std::string app{};
  int64_t virtual_ranks = 0;
  std::string weights_sha256{};
  Figures results{};                              ///< Its steps and its validation.
  std::map<std::string, std::string> settings{};  ///< As they would be typed, by their flags.
  train::Platform environment{};                  ///< With the fingerprints in words, as "data".
  std::vector<std::string> caveats{};
  std::vector<LoggedStep> log{};
};

/// Throws an InputError unless the folder has a sound summary.json. The other files only serve to
/// explain a difference, so they may be missing or damaged.
RecordedRun read_finished_run(const std::filesystem::path& folder);

/// It ends before the first damaged line.
std::vector<LoggedStep> read_log(const std::filesystem::path& folder);

}  // namespace lockstep::cli
