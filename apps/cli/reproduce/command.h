#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "commands.h"
#include "reproduce/recorded_run.h"

namespace lockstep::cli {

/// What trains a run again.
struct TrainingCommand {
  /// One of our trainers, with no flag that says where to write or to meet the other ranks.
  std::vector<std::string> words{};
  int ranks = 1;
  std::filesystem::path data{};                 ///< Empty if it is made up.
  std::vector<std::string> unknown_settings{};  ///< Those of a newer Lockstep, which are left out.
};

/// The run chooses only a row of the trainers' table, values for the flags that decide the bits,
/// and paths to read. Throws an InputError if it cannot be trained again here.
TrainingCommand command_for(const RecordedRun& run, const ReproduceOptions& options);

}  // namespace lockstep::cli
