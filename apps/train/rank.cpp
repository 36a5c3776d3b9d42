#include "train/rank.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <sstream>
#include <utility>

#include <fmt/ranges.h>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/cpu.h"
#include "lockstep/tensor/version.h"

#include "train/agreement.h"
#include "train/command_line.h"
#include "train/device.h"

namespace lockstep::train {
namespace {

std::string describe_sizes(const Datasets& datasets) {
  std::string text;
  if (datasets.train) text = fmt::format("{} training", datasets.train->size());
  if (datasets.train && datasets.validation) text += " and ";
  if (datasets.validation) text += fmt::format("{} validation", datasets.validation->size());
  return text + " samples";
}

}  // namespace

Rank::Rank(const App& program, Config flags)
    : app(program),
      config(std::move(flags)),
      group(join_group(config)),
      console(group->rank() == 0) {
  require_same(*group, "the program", app.name + " " + version());
  origin = find_origin(config, *group);
  settle_config();
  succeed_together(*group, [&] { load(); });
  require_same(*group, "the data", to_string(fingerprints));
  if (origin && !config.evaluate) require_same_data(fingerprints, *origin);
}

void Rank::settle_config() {
  const bool resumes = origin && !config.evaluate;
  succeed_together(*group, [&] {
    if (resumes) inherit_virtual_ranks(config, *origin, group->size());
    settle_shards(config, group->size());
  });
  require_same_settings(*group, settings_of(app, config));
  if (resumes) require_same_run(app, config, *origin);
}

void Rank::load() {
  check_precision(config, group->membership());
  if (config.threads) cpu::set_threads(*config.threads);
  platform = platform_of(group->device());
  datasets = load_datasets(config);
  if (datasets.train) fingerprints["train"] = fingerprint_of(*datasets.train);
  if (datasets.validation) fingerprints["validation"] = fingerprint_of(*datasets.validation);

  model = make_model(config, config.evaluate ? *datasets.validation : *datasets.train);
  if (origin) {
    load_weights(origin->path, std::exchange(origin->checkpoint.model, {}));
  } else if (group->rank() == 0 && !config.init_from.empty()) {
    // The other ranks get rank 0's weights, so the file need not be on their machines.
    load_weights(config.init_from, read_weights(config.init_from));
  }
  model.to(group->device());
}

void Rank::load_weights(const std::string& path, const StateDict& weights) {
  try {
    model.load_state_dict(weights);
  } catch (const InputError& error) {
    internal::reject("cannot start {} from {}: {}", config.arch, path, error.what());
  }
}

void Rank::open_folder_and_introduce() {
  succeed_together(*group, [&] {
    if (group->rank() == 0) folder.emplace(app.name, config, origin);
  });
  config.save_dir = from_rank_zero(*group, folder ? folder->path().string() : "");

  const dist::Membership& self = group->membership();
  Console(true).say(fmt::format("rank {} of {} (local rank {}): {}", self.rank, self.size,
                                self.local_rank, describe_device(self.device)));
  int64_t parameters = 0;
  for (const Variable& parameter : model.parameters()) parameters += parameter.shape().numel();
  console.say(fmt::format("{} with {} parameters, on {}: {}", config.arch, parameters,
                          config.dataset, describe_sizes(datasets)));
  for (const std::string& note : gather_notes()) console.say("note: " + note);
}

std::vector<std::string> Rank::gather_notes() {
  std::vector<std::string> notes = notes_on_device(config, group->membership());
  std::ranges::move(notes_on(app, config), std::back_inserter(notes));
  if (origin && !config.evaluate) {
    std::ranges::move(notes_on_changes(config, platform, *origin), std::back_inserter(notes));
  }
  std::istringstream names(
      from_rank_zero(*group, fmt::format("{}", fmt::join(std::views::keys(platform), " "))));
  for (std::string name; names >> name;) {
    const std::string difference =
        difference_in(*group, name, platform.contains(name) ? platform.at(name) : "none");
    if (!difference.empty())
      notes.push_back(difference + "; another layout of the ranks may give other bits");
  }
  return notes;
}

void Rank::with_folder(const std::function<void(RunFolder&)>& action) {
  succeed_together(*group, [&] {
    if (folder) action(*folder);
  });
}

std::string Rank::encode_weights() const {
  return encode_safetensors({model.state_dict(), {{"format", "pt"}}});
}

}  // namespace lockstep::train
