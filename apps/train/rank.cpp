#include "train/rank.h"

#include <algorithm>
#include <iterator>
#include <limits>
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
#include "train/image_sizes.h"
#include "train/networks.h"
#include "train/simulated_link.h"

namespace lockstep::train {
namespace {

std::string describe_sizes(const Datasets& datasets) {
  std::string text;
  if (datasets.train) text = fmt::format("{} training", datasets.train->size());
  if (datasets.train && datasets.validation) text += " and ";
  if (datasets.validation) text += fmt::format("{} validation", datasets.validation->size());
  return text + " samples";
}

std::unique_ptr<dist::ProcessGroup> make_slow_link(const Config& config,
                                                   dist::ProcessGroup& group) {
  const std::optional<dist::LinkOptions> link = simulated_link(config);
  return link ? std::make_unique<dist::SlowLink>(group, *link) : nullptr;
}

}  // namespace

Rank::Rank(const App& program, Config flags)
    : app(program),
      config(std::move(flags)),
      real_group(join_group(config)),
      slow_link(make_slow_link(config, *real_group)),
      group(std::make_unique<dist::Tracer>(slow_link ? *slow_link : *real_group)),
      console(group->rank() == 0),
      bad_pictures(config.skip_bad_images) {
  require_same(*group, "the program", app.name + " " + version());
  origin = find_origin(config, *group);
  Start start = find_start();
  settle_config(start);
  succeed_together(*group, [&] { load(std::move(start)); });
  require_same(*group, "the data", to_string(datasets.fingerprints));
  if (origin && !config.evaluate) require_same_data(datasets.fingerprints, *origin);
}

Rank::Start Rank::find_start() {
  require_on_rank_zero_too(*group, "--init-from", !config.init_from.empty());
  require_on_rank_zero_too(*group, "--pretrained", config.pretrained);
  Start start;
  // The other ranks get rank 0's weights from DDP, so the file need not be on their machines.
  succeed_together(*group, [&] {
    StateDict resumed = origin ? std::exchange(origin->checkpoint.model, {}) : StateDict();
    if (group->rank() != 0) return;
    if (origin) {
      start.weights = {origin->path, std::move(resumed), origin->checkpoint.card};
    } else if (config.pretrained) {
      start.weights = pretrained_weights(config.arch);
    } else if (!config.init_from.empty()) {
      start.weights = read_weights(config.init_from);
    }
  });
  std::string card_text;
  if (start.weights) {
    if (start.weights->card) card_text = encode_card(*start.weights->card);
    const Tensor head = StateDict(start.weights->tensors)[head_of(config.arch) + ".weight"];
    if (head.defined() && head.ndim() == 2) start.classes = head.size(0);
  }
  card_text = from_rank_zero(*group, card_text);
  if (!card_text.empty()) start.card = decode_card(card_text);
  start.classes = from_rank_zero(*group, start.classes);
  return start;
}

void Rank::settle_config(const Start& start) {
  if (app.reads_folders() && config.image_size.empty()) {
    config.image_size =
        std::to_string((config.evaluate && start.card ? *start.card : imagenet_card()).crop);
  }
  if (app.reads_folders() && config.evaluate && start.card && start.card->exif_orientation) {
    config.exif_orientation = true;
  }
  const bool resumes = origin && !config.evaluate;
  succeed_together(*group, [&] {
    if (resumes) inherit_virtual_ranks(config, *origin, group->size());
    settle_shards(config, group->size());
  });
  require_same_settings(*group, app, config);
  share_watching_flags(*group, config);
  if (!resumes) return;
  require_same_run(app, config, *origin);
  inherit_start(config, *origin);
}

void Rank::load(Start start) {
  check_precision(config, group->membership());
  if (config.threads) cpu::set_threads(*config.threads);
  platform = platform_of(group->device());
  datasets = load_datasets(app, config, start.card.value_or(ModelCard()).classes);
  card = {datasets.classes, datasets.side, datasets.side, app.normalization,
          config.exif_orientation};
  set_image_size_for(std::numeric_limits<int64_t>::max());

  const nn::Stem stem = app.reads_folders() ? nn::Stem::imagenet : nn::Stem::cifar;
  model = build({config.arch, choose_outputs(start), datasets.channels, stem},
                rng_for(config, Randomness::weights));
  if (start.weights) {
    if (auto note = load_into(model, config.arch, *std::move(start.weights)))
      notes_on_weights_.push_back(*note);
  }
  model.to(group->device());
}

/// Training fits the head to the data. An evaluation keeps it: a fresh one would score by chance.
int64_t Rank::choose_outputs(const Start& start) {
  const int64_t classes = std::ssize(datasets.classes);
  if (start.classes == classes && start.card && start.card->classes != datasets.classes) {
    notes_on_weights_.emplace_back(
        "the weights' head was trained on as many classes, but with other names");
  }
  if (!config.evaluate || start.classes == 0 || start.classes == classes) return classes;
  if (start.classes < classes) {
    internal::reject("cannot evaluate weights for {} classes on data that has {}", start.classes,
                     classes);
  }
  if (datasets.may_lack_classes) {
    internal::reject(
        "the weights are for {} classes that they do not name, and the validation has only {}, so "
        "its labels could shift; add an empty folder for each missing class",
        start.classes, classes);
  }
  notes_on_weights_.push_back(fmt::format(
      "the weights are for {} classes, and the data's {} are taken to be the first of them",
      start.classes, classes));
  return start.classes;
}

std::string Rank::link_label() const {
  return describe_link(config, group->size());
}

void Rank::set_image_size_for(int64_t epoch) {
  if (app.reads_folders())
    card.set_photo_size(size_in_epoch(parse_image_sizes(config.image_size, config.arch), epoch));
}

data::LoaderOptions Rank::training_loader_options() const {
  data::LoaderOptions options = validation_loader_options();
  options.batch_size = config.batch_size;
  options.drop_last = config.drop_last;
  options.seed = rng_for(config, Randomness::augmentation).next();
  options.on_bad_picture = data::OnBadPicture::replace;
  if (config.no_augment) return options;
  options.transform =
      app.reads_folders()
          ? data::compose({data::random_resized_crop(card.crop), data::random_horizontal_flip()})
          : app.augmentation;
  return options;
}

data::LoaderOptions Rank::validation_loader_options() const {
  return {.batch_size = config.val_batch_size,
          .workers = config.workers,
          .transform = app.reads_folders() ? card.validation_transform() : nullptr,
          .normalize = app.normalization,
          .device = group->device(),
          .on_bad_picture = data::OnBadPicture::leave_out};
}

void Rank::share_bad_pictures() {
  if (app.reads_folders()) bad_pictures.share(*group, console);
}

void Rank::open_folder_and_introduce() {
  succeed_together(*group, [&] {
    if (group->rank() != 0) return;
    folder.emplace(app.name, config, origin);
    if (config.tensorboard) tensorboard.emplace(folder->path());
    if (tensorboard && !config.evaluate)
      tensorboard->start_after(origin ? origin->checkpoint.state.step : -1);
  });
  config.save_dir = from_rank_zero(*group, folder ? folder->path().string() : "");

  const dist::Membership& self = group->membership();
  Console(true).say(fmt::format("rank {} of {} (local rank {}): {}", self.rank, self.size,
                                self.local_rank, describe_device(self.device)));
  int64_t parameters = 0;
  for (const Variable& parameter : model.parameters()) parameters += parameter.shape().numel();
  console.say(fmt::format(
      "{} with {} parameters, on {}: {}", config.arch, parameters,
      app.reads_folders() ? fmt::format("{} classes", datasets.classes.size()) : config.dataset,
      describe_sizes(datasets)));
  for (const std::string& note : gather_notes()) console.say("note: " + note);
}

std::vector<std::string> Rank::gather_notes() {
  std::vector<std::string> notes = notes_on_device(config, group->membership());
  std::ranges::move(notes_on(app, config), std::back_inserter(notes));
  if (slow_link) {
    notes.push_back(group->size() == 1
                        ? "one rank sends nothing, so the simulated link has nothing to slow"
                        : "all times include a " + link_label());
  }
  std::ranges::copy(notes_on_weights_, std::back_inserter(notes));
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

void Rank::publish(const dist::ValidationResult& validation, int64_t step) {
  console.show(validation);
  with_folder([&](RunFolder& /*folder*/) {
    if (tensorboard) tensorboard->add(validation, step);
  });
}

void Rank::save_with(const std::function<void(RunFolder&)>& action) {
  with_folder([&](RunFolder& open_folder) {
    release_cached_memory();  // Or the file would come on top of what a step needs.
    action(open_folder);
  });
}

void Rank::with_folder(const std::function<void(RunFolder&)>& action) {
  succeed_together(*group, [&] {
    if (folder) action(*folder);
  });
}

}  // namespace lockstep::train
