#include "reproduce/command.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"
#include "lockstep/internal/table.h"
#include "lockstep/tensor/cuda.h"
#include "lockstep/train/checkpoint.h"

#include "launch/process.h"
#include "logging/run_folder.h"
#include "options/task_options.h"
#include "text/format.h"
#include "vision/classification.h"

namespace lockstep::cli {

namespace fs = std::filesystem;
using internal::reject;
using train::Flag;

namespace {

struct TrainerProgram {
  const char* name;
  const char* dataset;  ///< Decides which flags it has.
};

constexpr auto trainer_programs = std::to_array<TrainerProgram>(
    {{"train_mnist", "mnist"}, {"train_cifar", "cifar10"}, {"train_imagenet", "imagenet"}});

const TrainerProgram& trainer_of(const RecordedRun& run) {
  for (const TrainerProgram& trainer : trainer_programs) {
    if (run.app == trainer.name) return trainer;
  }
  reject(
      "{} was trained by \"{}\", and reproduce starts only {}; train it again with that program, "
      "and compare the two runs with `lockstep report`",
      run.folder.string(), run.app, fmt::join(internal::names_in(trainer_programs), ", "));
}

/// Whether the flag is given the run's value. One that a resume may change decides no bit.
bool is_repeated(const Flag& flag) {
  const std::string name = train::name_of(flag);
  if (name == "max-steps" || name == "print-freq" || name == "tta") return true;
  // The first cannot go with --virtual-ranks, which the summary states by itself.
  if (name == "no-deterministic" || name == "virtual-ranks") return false;
  const auto rule = flag.rules.resume;
  return flag.rules.decides_result && rule != train::FlagRules::Resume::may_change &&
         rule != train::FlagRules::Resume::inherit;
}

std::string checked_setting(const RecordedRun& run, const Flag& flag, const std::string& text) {
  try {
    if (internal::escape_controls(text) != text) reject("\"{}\" has control characters", text);
    return train::to_string(train::parse_value(flag, text));
  } catch (const InputError& error) {
    reject("{}: --{}: {}", (run.folder / train::summary_name).string(), train::name_of(flag),
           error.what());
  }
}

/// From the run's folder to a file that it names, as they lay then. Empty if that is not known.
fs::path seen_from_run(const RecordedRun& run, const fs::path& recorded) {
  return recorded.lexically_normal().lexically_relative(
      fs::path(run.setting("save-dir")).lexically_normal());
}

/// The run may have had another working folder, or have been moved together with its inputs.
fs::path find_input(const RecordedRun& run, const std::string& flag, const char* what,
                    const fs::path& last_resort = {}) {
  const std::string recorded = run.setting(flag);
  std::vector<fs::path> places = {recorded};
  if (const fs::path way = seen_from_run(run, recorded); !way.empty())
    places.insert(*way.begin() == ".." ? places.end() : places.begin(), run.folder / way);
  places.push_back(last_resort);
  // The trainer prints the path as it is.
  if (!recorded.empty() && internal::escape_controls(recorded) == recorded) {
    for (const fs::path& place : places) {
      const fs::path file = flag == "init-from" ? internal::file_of_weights(place) : place;
      if (std::error_code absent; is_directory(file, absent) || is_regular_file(file, absent))
        return place;
    }
  }
  reject("cannot find the run's {} at \"{}\"; give the path with --{}", what, recorded, flag);
}

/// This machine's default data folder, if the run had its own machine's. Otherwise empty.
fs::path own_default_data(const RecordedRun& run) {
  std::string folder = train::Options().data;
  const std::string below_home = folder.substr(1);
  if (!run.setting("data").ends_with(below_home) || std::getenv("HOME") == nullptr) return {};
  train::expand_home(folder);
  return folder;
}

fs::path find_data(const RecordedRun& run, const std::optional<std::string>& given) {
  if (run.has_switch("dummy")) {
    if (given)
      reject("--data: {} was trained with --dummy, which reads no data", run.folder.string());
    return {};
  }
  if (!given) return absolute(find_input(run, "data", "data", own_default_data(run)));
  std::string path = *given;
  train::expand_home(path);
  if (path.empty() || train::is_absent(path)) reject("--data: there is nothing at \"{}\"", path);
  return path;
}

fs::path find_initial_weights(const RecordedRun& run) {
  const fs::path way = seen_from_run(run, run.setting("init-from"));
  for (const char* own : {".", train::weights_name, train::best_name, train::checkpoint_name}) {
    if (way != own && !train::is_same_file(run.setting("init-from"), run.folder / own)) continue;
    reject("the run has replaced {}, which it started from; name a copy with --init-from",
           run.setting("init-from"));
  }
  return find_input(run, "init-from", "initial weights");
}

std::string path_flag(const char* flag, const fs::path& path) {
  if (path.empty()) reject("--{}: the value is empty", flag);
  return fmt::format("--{}={}", flag, path.string());
}

void add_initial_weights(std::vector<std::string>& words, const RecordedRun& run,
                         const ReproduceOptions& options) {
  const bool has_file = !run.setting("init-from").empty();
  if (options.init_from) {
    if (!has_file && !run.has_switch("pretrained"))
      reject("--init-from: {} started from random weights", run.folder.string());
    words.push_back(path_flag("init-from", *options.init_from));
  } else if (has_file) {
    words.push_back(path_flag("init-from", absolute(find_initial_weights(run))));
  } else if (run.has_switch("pretrained")) {
    words.emplace_back("--pretrained");
  } else if (run.setting("pretrained") == "false" && !run.setting("recipe").empty()) {
    words.emplace_back("--pretrained=false");  // The recipe may switch it on.
  }
}

void add_class_list(std::vector<std::string>& words, const RecordedRun& run,
                    const std::optional<std::string>& given) {
  if (!run.setting("classes").empty()) {
    words.push_back(
        path_flag("classes", given ? fs::path(*given)
                                   : absolute(find_input(run, "classes", "list of classes"))));
  } else if (given) {
    reject("--classes: {} was trained without a list of classes", run.folder.string());
  }
}

const char* device_flag(const RecordedRun& run) {
  if (!train::entry_of(run.environment, "device").starts_with("cuda")) return "--device=cpu";
  if (const std::string cause = cuda::why_unusable(); !cause.empty()) {
    reject("{} was trained on a GPU, whose bits the CPU does not give, and {}", run.folder.string(),
           cause);
  }
  return "--device=cuda";
}

int choose_ranks(const RecordedRun& run, std::optional<int> given) {
  constexpr int64_t most_unasked = 16;
  const int64_t all = run.virtual_ranks;
  if (given && *given > all)
    reject("-n {} is too many: the run has {}", *given, train::counted(all, "virtual rank"));
  if (!run.has_switch("sync-bn")) return given.value_or(1);
  if (given ? *given < all : all > most_unasked)
    reject("the run has --sync-bn, so it needs all its {0} ranks at once: give -n {0}", all);
  return static_cast<int>(all);
}

}  // namespace

TrainingCommand command_for(const RecordedRun& run, const ReproduceOptions& options) {
  const TrainerProgram& trainer = trainer_of(run);
  if (run.has_switch("evaluate")) {
    reject("{} holds an evaluation, which trained nothing; name the run that made its weights",
           run.folder.string());
  }
  TrainingCommand command{
      .words = {fs::path(train::own_program()).replace_filename(trainer.name), device_flag(run),
                fmt::format("--virtual-ranks={}", run.virtual_ranks)},
      .ranks = choose_ranks(run, options.ranks)};

  const std::vector<Flag> flags = train::flags_of(vision::classification(trainer.dataset, {}));
  for (const auto& [name, text] : run.settings) {
    const auto flag = std::ranges::find(flags, name, train::name_of);
    if (flag == flags.end()) {
      command.unknown_settings.push_back(name);
    } else if (is_repeated(*flag)) {
      command.words.push_back(fmt::format("--{}={}", name, checked_setting(run, *flag, text)));
    }
  }
  command.data = find_data(run, options.data);
  if (!command.data.empty()) command.words.push_back(path_flag("data", command.data));
  add_initial_weights(command.words, run, options);
  add_class_list(command.words, run, options.classes);
  return command;
}

}  // namespace lockstep::cli
