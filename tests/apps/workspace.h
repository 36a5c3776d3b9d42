#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "support/subprocess.h"

namespace lockstep::testing {

using Arguments = std::vector<std::string>;

/// A run that ended well.
struct Results {
  std::string model() const { return read_file(folder / "model.safetensors"); }
  nlohmann::json summary() const;
  nlohmann::json details() const;
  std::vector<nlohmann::json> lines_of(const std::string& file) const;
  std::string checkpoint() const { return folder / "checkpoint.safetensors"; }
  /// All that must not depend on how the run was laid out or broken off: hashes and scores.
  nlohmann::json outcome() const;

  std::filesystem::path folder;
  std::string out{};
};

/// A folder with small made-up data sets that are easy to learn, and the real programs to run on
/// it.
class Workspace {
 public:
  explicit Workspace(int train_samples = 96, int test_samples = 50);

  std::filesystem::path operator/(const std::string& name) const { return folder_ / name; }

  /// The program, the data, and `flags` split at its spaces. `app` is a name, or a whole path.
  Arguments command(const std::string& flags, const std::string& app = "train_mnist") const;

  /// Runs to the end in a new folder, under `lockstep launch` if there are several ranks.
  Results train(int ranks, const std::string& flags, const std::string& app = "train_mnist");

  /// The last line of standard error, after checking the exit status.
  std::string refusal(const std::string& flags, const Environment& variables = {}) const;

  /// For the processes of train() and of a Job.
  Environment environment;

 private:
  TempFolder folder_;
  int runs_ = 0;
};

/// A model that has taken a few steps may well have one answer for all pictures.
std::string without_warnings_of_one_answer(const std::string& errors);

/// The L2 distance between the weights of two runs.
double distance(const Results& a, const Results& b);

}  // namespace lockstep::testing
