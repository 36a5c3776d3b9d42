#include "logging/reproduction.h"

#include <cstdlib>

#include <fmt/format.h>

#include "logging/run_folder.h"
#include "loop/optimizers.h"
#include "options/task_options.h"
#include "text/format.h"

namespace lockstep::train {
namespace {

/// The values that a command need not state. Where a default follows from another flag, an
/// impossible one makes the command state the value.
Options unstated_options(const Task& task, const Options& options) {
  Options usual = defaults_of(task, task.recipes.empty() ? "" : options.get<std::string>("recipe"));
  if (std::getenv("HOME") != nullptr) expand_home(usual.data);
  if (usual.global_batch_size) usual.batch_size = 0;
  if (options.device == "cpu" && usual.precision == "auto") usual.precision = "fp32";
  const OptimizerTraits& traits = traits_of_optimizer(options.optimizer);
  if (traits.family != traits_of_optimizer(usual.optimizer).family) {
    usual.lr = -1;
    usual.nesterov = traits.nesterov;
  }
  return usual;
}

}  // namespace

std::string command_to_repeat(Context& run, const std::optional<Resume>& resume) {
  const Task& task = run.task();
  const std::vector<Flag> flags = flags_of(task);
  Options options = run.options();
  options.device = run.group().device() == Device::cpu() ? "cpu" : "cuda";
  if (resume && options.evaluate) {
    for (const Flag& flag : flags) {
      if (flag.rules.resume == FlagRules::Resume::inherit)
        set_value(flag, options, value_of(flag, task.defaults));
    }
    options.init_from = resume->path;
  }
  // A resume can give --no-deterministic virtual ranks, but a command line cannot.
  const int ranks = options.no_deterministic ? run.plan().virtual_ranks : run.group().size();
  if (options.no_deterministic || (options.virtual_ranks == ranks && !task.defaults.virtual_ranks))
    options.virtual_ranks.reset();

  const Options usual = unstated_options(task, options);
  std::string command =
      ranks == 1 ? task.name : fmt::format("lockstep launch -n {} -- {}", ranks, task.name);
  for (const Flag& flag : flags) {
    const Value value = value_of(flag, options);
    if (!flag.rules.decides_result || value == Value() || value == value_of(flag, usual)) continue;
    command += " --" + name_of(flag);
    if (value == Value(true)) continue;
    command += value == Value(false) ? "=false" : " " + shell_word(to_string(value));
  }
  return command;
}

std::vector<std::string> caveats_of_command(Context& run, const Progress& progress) {
  const Options& options = run.options();
  const auto is_start = [&](const char* name) {
    return is_same_file(options.init_from, path_in_run(options, name));
  };
  std::vector<std::string> caveats;
  if (progress.is_stretched) {
    caveats.emplace_back(
        "--epochs grew on a resume, so the steps before it had other learning rates than this "
        "command gives them.");
  }
  if (progress.has_mixed_arithmetic)
    caveats.emplace_back("The steps before a resume had another version of the arithmetic.");
  if (!options.evaluate &&
      (is_start(weights_name) || is_start(best_name) || is_start(checkpoint_name)))
    caveats.emplace_back("The run has replaced the file that --init-from names.");
  if (options.no_deterministic && run.group().device() != Device::cpu())
    caveats.emplace_back("With --no-deterministic, the bits differ from run to run.");
  return caveats;
}

}  // namespace lockstep::train
