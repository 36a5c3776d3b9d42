#include "train/reproduction.h"

#include <filesystem>

#include <fmt/format.h>

#include "text/format.h"
#include "train/agreement.h"

namespace lockstep::train {
namespace {

/// The run's settings, without those that only say where it ran and where its results went.
Config essence_of(const Rank& rank) {
  Config config = rank.config;
  config.device = rank.group->device() == Device::cpu() ? "cpu" : "cuda";
  if (config.virtual_ranks == rank.group->size()) config.virtual_ranks.reset();
  if (rank.origin && config.evaluate) {
    config.init_from = rank.origin->path;
    config.pretrained = false;
  }
  return config;
}

bool replaces_its_start(const Config& config) {
  const auto is_start = [&](const char* name) {
    return is_same_file(config.init_from, std::filesystem::path(config.save_dir) / name);
  };
  return !config.evaluate &&
         (is_start(model_name) || is_start(best_name) || is_start(checkpoint_name));
}

bool decides_the_result(const std::string& flag) {
  return !may_differ_between_ranks(flag) || flag == "data" || flag == "init-from" ||
         flag == "pretrained" || flag == "device";
}

std::string command_for(const App& app, const Config& config, int world_size) {
  std::string command =
      world_size == 1 ? app.name : fmt::format("lockstep launch -n {} -- {}", world_size, app.name);
  const Settings defaults = settings_of(app, app.defaults);
  for (size_t i = 0; const auto& [flag, value] : settings_of(app, config)) {
    // Another optimiser brings another default for it.
    const bool is_default =
        value == defaults[i++].second && (flag != "lr" || config.optimizer == "sgd");
    if (is_default || value == FlagValue() || !decides_the_result(flag)) continue;
    if (flag == "data" && config.dummy) continue;
    command += " --" + flag;
    if (value != FlagValue(true)) command += " " + shell_word(to_string(value));
  }
  return command;
}

}  // namespace

Reproduction reproduction_of(const Rank& rank, bool is_stretched) {
  Reproduction reproduction{command_for(rank.app, essence_of(rank), rank.group->size())};
  if (is_stretched) {
    reproduction.caveats.emplace_back(
        "--epochs grew on a resume, so the steps before it had other learning rates than this "
        "command gives them.");
  }
  if (replaces_its_start(rank.config))
    reproduction.caveats.emplace_back("The run has replaced the file that --init-from names.");
  if (rank.config.no_deterministic && rank.group->device() != Device::cpu())
    reproduction.caveats.emplace_back("With --no-deterministic, the bits differ from run to run.");
  return reproduction;
}

}  // namespace lockstep::train
