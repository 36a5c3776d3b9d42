#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/dist/process_group.h"

#include "train/console.h"
#include "train/recipe.h"
#include "train/resume.h"
#include "train/run_folder.h"

namespace lockstep::train {

/// What one rank has at hand during a run.
class Rank {
 public:
  /// Meets the other ranks, loads the data and the model, and makes sure that all have the same.
  Rank(const App& program, Config flags);

  /// The last thing before the work itself, so that bad input leaves no folder behind.
  void open_folder_and_introduce();

  /// Rank 0 runs `action`. If that fails, all ranks do.
  void with_folder(const std::function<void(RunFolder&)>& action);

  int virtual_ranks() const { return config.virtual_ranks.value_or(group->size()); }

  /// The bytes of a model.safetensors.
  std::string encode_weights() const;

  const App& app;
  Config config;
  std::unique_ptr<dist::ProcessGroup> group;
  Console console;
  std::optional<Origin> origin;
  Datasets datasets;
  Fingerprints fingerprints;
  Platform platform;
  nn::Sequential model;
  std::optional<RunFolder> folder;

 private:
  void settle_config();
  void load();
  void load_weights(const std::string& path, const StateDict& weights);
  std::vector<std::string> gather_notes();
};

}  // namespace lockstep::train
