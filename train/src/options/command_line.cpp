#include <algorithm>
#include <iterator>
#include <map>

#include <toml++/toml.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/text_file.h"
#include "lockstep/tensor/version.h"
#include "lockstep/train/trainer.h"

#include "loop/optimizers.h"
#include "options/parser.h"
#include "options/suggestions.h"
#include "options/task_options.h"

namespace lockstep::train {

using internal::reject;

namespace {

struct Given {
  std::string text;
  std::string source;  ///< How an error message refers to it.
};

/// What the user wrote, by the main name of each flag.
using GivenFlags = std::map<std::string, Given>;

/// Its value is a list of whole numbers, which is kept as text with commas.
constexpr std::string_view list_flag = "milestones";

/// With the source of each.
using UsedShorthands = std::vector<std::pair<Shorthand, std::string>>;

void expand(const UsedShorthands& used, GivenFlags& given) {
  for (const auto& [shorthand, source] : used) {
    const Given& other =
        given.emplace(shorthand.flag, Given{shorthand.value, source}).first->second;
    if (other.text != shorthand.value)
      reject("{} contradicts {} {}", source, other.source, other.text);
  }
}

/// As it would be typed on the command line.
std::string text_of(const toml::node& node, const std::string& key, const std::string& place) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* integer = node.as_integer()) return fmt::to_string(integer->get());
  if (const auto* real = node.as_floating_point()) return fmt::to_string(real->get());
  if (const auto* truth = node.as_boolean()) return fmt::to_string(truth->get());
  if (const auto* list = node.as_array(); list != nullptr && key == list_flag) {
    if (!list->is_homogeneous<int64_t>())
      reject("{}: {} must list one or more whole numbers", place, key);
    std::string text;
    for (const toml::node& number : *list) text += fmt::format(",{}", number.as_integer()->get());
    return text.substr(1);
  }
  if (node.is_table()) reject("{}: write the settings without sections such as [{}]", place, key);
  reject("{}: {} must be a string, a number, true or false", place, key);
}

std::string advice_on_setting(const std::string& unknown, const std::vector<Flag>& flags) {
  std::vector<std::string> known;
  std::ranges::transform(flags, std::back_inserter(known), name_of);
  const std::string meant = suggest_flag(unknown, known);
  return meant.empty() ? "see --help" : "did you mean " + meant + "?";
}

GivenFlags read_config_file(const std::string& path, const std::vector<Flag>& flags) {
  toml::table table;
  try {
    table = toml::parse(internal::read_text_file(path));
  } catch (const toml::parse_error& error) {
    reject("{}, line {}: not valid TOML: {}", path, error.source().begin.line, error.description());
  }
  GivenFlags given;
  UsedShorthands used;
  for (const auto& [toml_key, node] : table) {
    const std::string key(toml_key.str());
    const std::string place = fmt::format("{}, line {}", path, node.source().begin.line);
    const std::string text = text_of(node, key, place);
    const std::string name = with_dashes(key);
    const std::string source = fmt::format("{}: {}", place, key);
    const auto* shorthand = std::ranges::find(shorthands, name, &Shorthand::name);
    if (shorthand != shorthands.end()) {
      if (text != "true" && text != "false")
        reject("{}: expected true or false, but got \"{}\"", source, text);
      if (text == "true") used.emplace_back(*shorthand, source);
      continue;
    }
    const auto flag = std::ranges::find_if(
        flags, [&](const Flag& row) { return std::ranges::count(names_of(row), name) > 0; });
    if (flag == flags.end())
      reject("{}: there is no setting \"{}\"; {}", place, key, advice_on_setting(name, flags));
    const auto [earlier, is_new] = given.emplace(name_of(*flag), Given{text, source});
    if (!is_new) reject("{} is the same setting as {}", source, earlier->second.source);
  }
  expand(used, given);
  return given;
}

/// A flag that means something only while another has a certain value.
struct Dependency {
  const char* flag;
  const char* on;
  const char* value;
};

constexpr auto dependencies = std::to_array<Dependency>({{"powersgd-rank", "compress", "powersgd"},
                                                         {"milestones", "lr-schedule", "step"},
                                                         {"lr-gamma", "lr-schedule", "step"},
                                                         {"model-ema-decay", "model-ema", "true"}});

bool is_optimizer(const std::string& name) {
  return std::ranges::count(optimizer_names(), name) > 0;
}

/// Adds what the file sets and the command line does not.
void merge(GivenFlags& given, GivenFlags from_file) {
  // These two are one setting, so either flag overrides either line.
  if (given.contains("batch-size")) from_file.erase("global-batch-size");
  if (given.contains("global-batch-size")) from_file.erase("batch-size");
  // The same holds for the two ways to name a GPU.
  if (given.contains("device") && is_numbered_gpu(given["device"].text)) from_file.erase("gpu");
  if (given.contains("gpu") && from_file.contains("device") &&
      is_numbered_gpu(from_file["device"].text))
    from_file["device"].text = "cuda";
  // An unknown name is refused later, with its flag.
  if (given.contains("optimizer") && is_optimizer(given["optimizer"].text) &&
      !traits_of_optimizer(given["optimizer"].text).has_momentum) {
    from_file.erase("momentum");
    from_file.erase("nesterov");
  }
  if (given.contains("milestones")) from_file.erase("lr-schedule");
  for (const Dependency& one : dependencies) {
    if (given.contains(one.on) && given[one.on].text != one.value) from_file.erase(one.flag);
  }
  given.merge(from_file);
}

/// PyTorch's ImageNet example writes these for "not given".
bool is_placeholder(const std::string& flag, const std::string& text) {
  if (flag == "rank" || flag == "world-size" || flag == "local-rank") return text == "-1";
  return flag == "resume" && text.empty();
}

void reconcile_gpu(Options& options, const GivenFlags& given) {
  if (is_numbered_gpu(options.device)) {
    if (!given.contains("gpu")) options.gpu.reset();
    if (options.gpu && !given.contains("device")) options.device = "cuda";
  }
  if (options.multiprocessing_distributed && is_numbered_gpu(options.device)) {
    reject("--multiprocessing-distributed takes all GPUs, so it cannot go with --device {}",
           options.device);
  }
  if (options.multiprocessing_distributed && (options.gpu || options.local_rank)) {
    reject(
        "--multiprocessing-distributed takes all GPUs, so it cannot go with --gpu or --local-rank");
  }
}

void reconcile_optimizer(Options& options, const GivenFlags& given, const Options& defaults) {
  // complete_options() names the flag of a bad default.
  if (!is_optimizer(defaults.optimizer)) return;
  const OptimizerTraits& traits = traits_of_optimizer(options.optimizer);
  if (!traits.has_momentum && given.contains("momentum"))
    reject("--momentum belongs to sgd and muon, not to {}", options.optimizer);
  const bool is_other_family = traits.family != traits_of_optimizer(defaults.optimizer).family;
  if (is_other_family && !given.contains("lr")) options.lr = traits.lr;
  if (given.contains("nesterov")) return;
  if (is_other_family) options.nesterov = traits.nesterov;
  if (!traits.has_momentum || options.momentum == 0) options.nesterov = false;
}

/// What the user wrote must go together, but a task's default yields to it.
void reconcile(Options& options, const GivenFlags& given, const Options& defaults) {
  if (given.contains("batch-size")) {
    if (given.contains("global-batch-size"))
      reject("give --batch-size or --global-batch-size, not both");
    options.global_batch_size.reset();
  }
  reconcile_optimizer(options, given, defaults);
  reconcile_gpu(options, given);
  if (given.contains("trace-steps") && !options.trace) reject("--trace-steps needs --trace");
  if (given.contains("milestones") && !given.contains("lr-schedule")) options.lr_schedule = "step";
  if (options.no_validate && !given.contains("patience")) options.patience.reset();
  if (options.no_deterministic && !given.contains("virtual-ranks")) options.virtual_ranks.reset();
  for (const Dependency& one : dependencies) {
    if (given.contains(one.on) && given.at(one.on).text != one.value && !given.contains(one.flag))
      options.extra[one.flag] = Value();
  }
}

void yield_recipe(Options& options, const GivenFlags& given, const Task& task,
                  const std::vector<Flag>& flags) {
  if (!given.contains("recipe")) return;
  const auto recipe = std::ranges::find(task.recipes, given.at("recipe").text, &Recipe::name);
  if (recipe == task.recipes.end()) return;
  const auto row = [&](const std::string& name) -> const Flag& {
    const auto found = std::ranges::find(flags, name, name_of);
    internal::require(found != flags.end(), "Task: the recipe {} names --{}, which it lacks",
                      recipe->name, name);
    return *found;
  };
  for (const auto& [name, other] : recipe->yields_to) {
    if (!given.contains(name) &&
        value_of(row(other), options) != value_of(row(other), recipe->defaults))
      set_value(row(name), options, value_of(row(name), task.defaults));
  }
}

/// Makes one argument of the numbers after the list's flag, so that DATA may follow them.
std::vector<std::string> with_list_joined(const std::vector<std::string>& arguments) {
  const std::string flag = fmt::format("--{}", list_flag);
  std::vector<std::string> joined;
  bool is_in_list = false;
  for (const std::string& argument : arguments) {
    const bool is_number = argument.find_first_of("0123456789") == 0 &&
                           argument.find_first_not_of("0123456789.,") == std::string::npos;
    if (is_in_list && is_number) {
      joined.back() += (joined.back().ends_with(',') ? "" : ",") + argument;
      continue;
    }
    is_in_list = argument.starts_with(flag + "=") || (!joined.empty() && joined.back() == flag);
    joined.push_back(argument);
  }
  return joined;
}

std::optional<GivenFlags> read_command_line(const Task& task, const std::vector<Flag>& flags,
                                            const std::vector<std::string>& arguments) {
  GivenFlags given;
  UsedShorthands used;
  std::string data;
  std::string config;
  const std::string purpose = task.description.empty() ? "Trains " + task.name : task.description;
  CLI::App parser(purpose + ", as one rank of a run.", task.name);
  parser.footer("For several ranks on this machine: lockstep launch -n 2 -- " + task.name +
                " DATA\nIn long flags, - and _ mean the same.");
  parser.get_formatter()->column_width(38);
  parser.set_version_flag("--version", task.name + " " + version());
  parser.add_option("DATA", data, "The data set, or a folder above it")->type_name("");
  parser.add_option("--config", config, "Settings in TOML; flags override them")->type_name("FILE");
  for (const Flag& flag : flags) {
    declare(parser, flag, value_of(flag, task.defaults),
            [&](const std::string& text) { given[name_of(flag)] = {text, "--" + name_of(flag)}; });
  }
  for (const Shorthand& shorthand : shorthands) {
    const std::string spelling = fmt::format("--{}", shorthand.name);
    parser
        .add_flag_callback(
            spelling, [&, spelling] { used.emplace_back(shorthand, spelling); },
            fmt::format("The same as --{} {}", shorthand.flag, shorthand.value))
        ->disable_flag_override()
        ->group("Device");
  }
  if (!parse_arguments(parser, with_list_joined(arguments))) return std::nullopt;

  if (parser.count("DATA") > 0 && !given.emplace("data", Given{data, "DATA"}).second)
    reject("the data is named twice: as \"{}\", and by --data", data);
  expand(used, given);
  expand_home(config);
  if (parser.count("--config") > 0) merge(given, read_config_file(config, flags));
  return given;
}

}  // namespace

std::optional<Options> parse_options(const Task& task, const std::vector<std::string>& arguments) {
  FlagSources sources;
  return parse_options(task, arguments, sources);
}

std::optional<Options> parse_options(const Task& task, const std::vector<std::string>& arguments,
                                     FlagSources& sources) {
  check_task(task);
  const std::vector<Flag> flags = flags_of(task);
  const std::optional<GivenFlags> given = read_command_line(task, flags, arguments);
  if (!given) return std::nullopt;

  const Options& defaults =
      defaults_of(task, given->contains("recipe") ? given->at("recipe").text : "");
  Options options = defaults;
  for (const Flag& flag : flags) {
    const auto found = given->find(name_of(flag));
    if (found == given->end() || is_placeholder(found->first, found->second.text)) continue;
    sources[found->first] = found->second.source;
    try {
      set_value(flag, options, parse_value(flag, found->second.text));
    } catch (const InputError& error) {
      reject("{}: {}", found->second.source, error.what());
    }
  }
  yield_recipe(options, *given, task, flags);
  reconcile(options, *given, defaults);
  complete_options(task, options);
  return options;
}

}  // namespace lockstep::train
