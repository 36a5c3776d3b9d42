#include "train/command_line.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <map>

#include <CLI/CLI.hpp>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/version.h"

#include "train/config_file.h"
#include "train/flags.h"
#include "train/image_sizes.h"
#include "train/simulated_link.h"

namespace lockstep::train {

using internal::reject;

namespace {

constexpr double adam_default_lr = 1e-3;

struct Choice {
  std::string value;
  std::string source;  ///< How an error message refers to it.
};

/// What the user chose, by the main name of each flag.
using Choices = std::map<std::string, Choice>;

/// As CLI11 wants them: last first, and with one spelling of each long flag.
std::vector<std::string> normalized_arguments(int argc, char** argv) {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  for (std::string& argument : arguments) {
    if (argument == "--") break;
    const size_t name_end = std::min(argument.find('='), argument.size());
    if (argument.starts_with("--")) {
      argument.replace(0, name_end, with_dashes(argument.substr(0, name_end)));
    }
  }
  std::ranges::reverse(arguments);
  return arguments;
}

void declare(CLI::App& parser, const Flag& flag, Choices& choices) {
  std::string spellings;
  for (const std::string& name : flag.names) spellings += (name.size() == 1 ? ",-" : ",--") + name;
  spellings.erase(0, 1);
  const auto choose = [&choices, name = flag.names.front()](const std::string& value) {
    choices[name] = {value, "--" + name};
  };
  if (flag.value_name.empty()) {
    parser.add_flag(spellings, flag.help)->each(choose)->group(flag.group);
    return;
  }
  const FlagValue usual = flag.get();
  const std::string shown = usual == FlagValue() ? "" : " [" + to_string(usual) + "]";
  parser.add_option_function<std::string>(spellings, choose, flag.help + shown)
      ->type_name(flag.value_name)
      ->take_last()
      ->group(flag.group);
}

/// A switch that stands for another flag with a value.
struct Shorthand {
  std::string_view name;
  const char* flag;
  const char* value;
};

constexpr auto shorthands = std::to_array<Shorthand>({{"fp16", "precision", "fp16"},
                                                      {"use-16bit", "precision", "fp16"},
                                                      {"no-accel", "device", "cpu"}});

/// With the source of each.
using UsedShorthands = std::vector<std::pair<Shorthand, std::string>>;

void expand(const UsedShorthands& used, Choices& choices) {
  for (const auto& [shorthand, source] : used) {
    const Choice& chosen =
        choices.emplace(shorthand.flag, Choice{shorthand.value, source}).first->second;
    if (chosen.value != shorthand.value)
      reject("{} contradicts {} {}", source, chosen.source, chosen.value);
  }
}

/// PyTorch's ImageNet example writes these for "not given".
void drop_placeholders(Choices& choices) {
  std::erase_if(choices, [](const auto& entry) {
    const auto& [flag, choice] = entry;
    return (choice.value == "-1" &&
            (flag == "rank" || flag == "world-size" || flag == "local-rank")) ||
           (choice.value.empty() && flag == "resume");
  });
}

/// Adds what the file sets and the command line does not.
void merge_config_file(Choices& choices, const std::string& path, const std::vector<Flag>& flags) {
  Choices from_file;
  UsedShorthands used;
  for (const auto& [key, value, place] : read_config_file(path)) {
    const auto* shorthand = std::ranges::find(shorthands, with_dashes(key), &Shorthand::name);
    if (shorthand != shorthands.end()) {
      if (value != "true" && value != "false")
        reject("{}: {}: expected true or false, but got \"{}\"", place, key, value);
      if (value == "true") used.emplace_back(*shorthand, fmt::format("{}: {}", place, key));
      continue;
    }
    const auto flag = std::ranges::find_if(flags, [name = with_dashes(key)](const Flag& candidate) {
      return std::ranges::count(candidate.names, name) > 0;
    });
    if (flag == flags.end()) reject("{}: there is no setting \"{}\"; see --help", place, key);
    const auto [earlier, is_new] =
        from_file.emplace(flag->names.front(), Choice{value, fmt::format("{}: {}", place, key)});
    if (!is_new) reject("{}: {} is the same setting as {}", place, key, earlier->second.source);
  }
  expand(used, from_file);
  // These two are one setting, so either flag overrides either line.
  if (choices.contains("batch-size")) from_file.erase("global-batch-size");
  if (choices.contains("global-batch-size")) from_file.erase("batch-size");
  if (choices.contains("optimizer") && choices["optimizer"].value != "sgd") {
    from_file.erase("momentum");
    from_file.erase("nesterov");
  }
  choices.merge(from_file);
}

/// A shell expands ~ neither after = nor in a file.
void expand_home(std::string& path) {
  if (path != "~" && !path.starts_with("~/")) return;
  const char* home = std::getenv("HOME");
  if (home == nullptr) reject("cannot expand {}, because HOME is not set", path);
  path.replace(0, 1, home);
}

void check_combinations(const Config& config, const Choices& choices) {
  if (choices.contains("batch-size") && config.global_batch_size) {
    reject("give --batch-size or --global-batch-size, not both");
  }
  if (config.evaluate && config.no_validate) {
    reject("--evaluate only validates, so it cannot go with --no-validate");
  }
  if (config.optimizer != "sgd" && (choices.contains("momentum") || config.nesterov)) {
    reject("--{} belongs to sgd, not to {}", config.nesterov ? "nesterov" : "momentum",
           config.optimizer);
  }
  if (config.nesterov && config.momentum == 0) reject("--nesterov needs a --momentum above 0");
  if (config.patience && config.no_validate)
    reject("--patience needs the scores that --no-validate leaves out");
  if (config.resume == "auto" && config.save_dir.empty())
    reject("--resume auto needs a --save-dir to look in");
  if (config.virtual_ranks && config.no_deterministic) {
    reject("--virtual-ranks promises the same bits, and --no-deterministic gives them up");
  }
  if (config.start_epoch >= config.epochs)
    reject("--start-epoch {} leaves none of the {} --epochs", config.start_epoch, config.epochs);
}

void check_sources_and_devices(const Config& config) {
  if (config.pretrained && !config.init_from.empty())
    reject("give --pretrained or --init-from, not both");
  if (config.pretrained && !config.arch.starts_with("resnet")) {
    reject("--pretrained has weights for the ResNets only; for {}, use --init-from", config.arch);
  }
  if (config.dummy && config.download)
    reject("--dummy reads no data, so there is none to --download");
  if (config.multiprocessing_distributed && (config.gpu || config.local_rank)) {
    reject(
        "--multiprocessing-distributed takes all GPUs, so it cannot go with --gpu or --local-rank");
  }
  if (!config.image_size.empty()) parse_image_sizes(config.image_size, config.arch);
}

void check_watching(const Config& config, const Choices& choices) {
  if (choices.contains("trace-steps") && !config.trace) reject("--trace-steps needs --trace");
  if (config.trace && config.evaluate)
    reject("--trace records training steps, and --evaluate makes none");
  if (simulated_link(config) && config.dist_backend == "nccl")
    reject("a simulated link cannot slow NCCL; use --dist-backend gloo");
}

/// A job that may be restarted needs a folder that its next attempt will find.
void heed_launcher(const App& app, Config& config) {
  const char* name = std::getenv("LOCKSTEP_RUN_NAME");
  if (name == nullptr) return;
  config.job_name = name;
  if (config.save_dir.empty()) config.save_dir = fmt::format("runs/{}-{}", app.name, name);
  const char* restart = std::getenv("LOCKSTEP_RESTART");
  config.is_restart = restart != nullptr && std::string_view(restart) != "0" && !config.evaluate;
}

}  // namespace

std::optional<Config> parse_command_line(const App& app, int argc, char** argv) {
  Config config = app.defaults;
  const std::vector<Flag> flags = flags_of(app, config);
  Choices choices;
  std::string data;
  std::string config_path;
  UsedShorthands used;

  CLI::App parser(app.purpose + ", as one rank of a run.", app.name);
  parser.footer("For several ranks on this machine: lockstep launch -n 2 -- " + app.name +
                " DATA\nIn long flags, - and _ mean the same.");
  parser.get_formatter()->column_width(38);
  parser.set_version_flag("--version", app.name + " " + version());
  const auto* data_option =
      parser.add_option("DATA", data, "The data set, or a folder above it")->type_name("");
  const auto* config_option =
      parser.add_option("--config", config_path, "Settings in TOML; flags override them")
          ->type_name("FILE");
  for (const Flag& flag : flags) declare(parser, flag, choices);
  for (const Shorthand& shorthand : shorthands) {
    const std::string spelling = fmt::format("--{}", shorthand.name);
    parser
        .add_flag_callback(
            spelling, [&, spelling] { used.emplace_back(shorthand, spelling); },
            fmt::format("The same as --{} {}", shorthand.flag, shorthand.value))
        ->disable_flag_override()
        ->group("Device");
  }
  try {
    parser.parse(normalized_arguments(argc, argv));
  } catch (const CLI::Success& request) {
    parser.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    reject("{}; see --help", error.what());
  }

  if (data_option->count() > 0 && !choices.emplace("data", Choice{data, "DATA"}).second) {
    reject("the data is named twice: as \"{}\", and by --data", data);
  }
  expand(used, choices);
  if (config_option->count() > 0) {
    expand_home(config_path);
    merge_config_file(choices, config_path, flags);
  }
  drop_placeholders(choices);
  for (const Flag& flag : flags) {
    const auto chosen = choices.find(flag.names.front());
    try {
      if (chosen != choices.end()) flag.set(chosen->second.value);
    } catch (const InputError& error) {
      reject("{}: {}", chosen->second.source, error.what());
    }
  }

  check_combinations(config, choices);
  check_sources_and_devices(config);
  check_watching(config, choices);
  if (config.optimizer != "sgd") {
    config.momentum.reset();
    if (!choices.contains("lr")) config.lr = adam_default_lr;
  }
  for (std::string* path : {&config.data, &config.init_from, &config.save_dir, &config.resume})
    expand_home(*path);
  heed_launcher(app, config);
  return config;
}

std::vector<std::string> notes_on(const App& app, const Config& config) {
  std::vector<std::string> notes;
  if (config.dataset == "mnist" && strcasestr(config.data.c_str(), "fashion") != nullptr) {
    notes.emplace_back("the data is read as MNIST; if it is not, add --dataset fashion-mnist");
  }
  if (config.evaluate && config.init_from.empty() && config.resume.empty() && !config.pretrained) {
    notes.emplace_back("without --init-from or --resume, the weights are untrained");
  }
  if (config.dummy) notes.emplace_back("--dummy reads no files, and its scores mean nothing");
  if (config.sync_bn && !config.arch.starts_with("resnet")) {
    notes.push_back(config.arch + " has no batch norm for --sync-bn to act on");
  }
  if (config.sync == "naive" && config.bucket_mb != app.defaults.bucket_mb) {
    notes.emplace_back("--sync naive has no buckets for --bucket-mb to act on");
  }
  return notes;
}

}  // namespace lockstep::train
