#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include <nlohmann/json.hpp>

#include "lockstep/dist/init.h"
#include "lockstep/train/trainer.h"

#include "support/temp_folder.h"

namespace lockstep::testing {

/// Regression from two inputs, one of them token ids, with dropout and with noise in the loss.
/// It has 50 training samples and 23 that validate, by the loss alone.
train::Task toy_task();

/// From flags that are split at their spaces.
train::Options options_from(const train::Task& task, const std::string& flags);

struct FinishedRun {
  nlohmann::json json(const std::string& file) const;
  std::string bytes(const std::string& file) const { return read_file(folder / file); }

  std::filesystem::path folder;
  train::Result result{};  ///< Rank 0's.
  std::string out{};
  std::string err{};
  std::string error{};  ///< Rank 0's, if it threw.
};

using TaskChange = std::function<void(train::Task&, int rank, std::atomic<int>& interrupt)>;

/// Runs the toy task on threads, after `change` has had each rank's copy.
FinishedRun run_toy(const std::filesystem::path& folder, int ranks, const std::string& flags,
                    const TaskChange& change = {}, const dist::InitOptions& init = {});

}  // namespace lockstep::testing
