#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/dist/trace.h"
#include "lockstep/nn/layers.h"

#include "train/bad_pictures.h"
#include "train/console.h"
#include "train/datasets.h"
#include "train/recipe.h"
#include "train/resume.h"
#include "train/run_folder.h"
#include "train/tensorboard.h"
#include "train/weights.h"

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
  /// The same, for an action that needs memory for all the weights.
  void save_with(const std::function<void(RunFolder&)>& action);

  /// A collective, for a validation that ends no epoch.
  void publish(const dist::ValidationResult& validation, int64_t step);

  /// Names the simulated link. Empty if there is none.
  std::string link_label() const;
  int virtual_ranks() const { return config.virtual_ranks.value_or(group->size()); }

  /// Gives the card the size that --image-size has for this epoch.
  void set_image_size_for(int64_t epoch);
  data::LoaderOptions training_loader_options() const;
  data::LoaderOptions validation_loader_options() const;

  /// A collective: see BadPictures::share().
  void share_bad_pictures();

  std::chrono::steady_clock::time_point started = std::chrono::steady_clock::now();
  const App& app;
  Config config;
  // Each wraps the one before. Training goes through `group`.
  std::unique_ptr<dist::ProcessGroup> real_group;
  std::unique_ptr<dist::ProcessGroup> slow_link;  ///< Null unless one is simulated.
  std::unique_ptr<dist::Tracer> group;
  Console console;
  std::optional<Origin> origin;
  Datasets datasets;
  BadPictures bad_pictures;
  Platform platform;
  ModelCard card;
  nn::Sequential model;
  std::optional<RunFolder> folder;
  std::optional<EventFile> tensorboard;

 private:
  /// The weights that the run starts from. Only rank 0 has their tensors.
  struct Start {
    std::optional<Weights> weights{};
    std::optional<ModelCard> card{};
    int64_t classes = 0;  ///< Zero if they are not known.
  };

  Start find_start();
  void settle_config(const Start& start);
  void load(Start start);
  int64_t choose_outputs(const Start& start);
  std::vector<std::string> gather_notes();

  std::vector<std::string> notes_on_weights_;
};

}  // namespace lockstep::train
