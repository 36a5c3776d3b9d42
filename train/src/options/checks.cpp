#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <set>

#include "lockstep/dist/compression.h"
#include "lockstep/internal/check.h"

#include "checkpoint/restart.h"
#include "logging/run_folder.h"
#include "loop/device.h"
#include "loop/optimizers.h"
#include "options/task_options.h"

namespace lockstep::train {

using internal::reject;
using internal::require;

namespace {

/// Names become flags, keys and paths.
void require_new_name(const std::string& name, const char* what, std::set<std::string>& taken) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_';
  };
  require(!name.empty() && name.front() != '-' && std::ranges::all_of(name, is_plain),
          "Task: a {} cannot be named \"{}\": use letters, digits, - and _, and no - in front",
          what, name);
  require(taken.insert(name).second, "Task: a {} cannot be named \"{}\": that name is taken", what,
          name);
}

/// Values that a program set have not been through the parser.
void check_values(const Task& task, Options& options) {
  std::set<std::string> names;
  for (const Flag& flag : flags_of(task)) {
    names.insert(name_of(flag));
    const Value value = value_of(flag, options);
    try {
      const bool may_be_unset = flag.accepts.choices.empty();
      const std::string text = value == Value() ? "" : to_string(value);
      set_value(flag, options, text.empty() && may_be_unset ? Value() : parse_value(flag, text));
    } catch (const InputError& error) {
      reject("--{}: {}", name_of(flag), error.what());
    }
  }
  for (const auto& [name, value] : options.extra)
    require(names.contains(name), "Options: the task has no flag --{}", name);
}

void check_combinations(const Options& options) {
  if (options.evaluate && options.no_validate)
    reject("--evaluate only validates, so it cannot go with --no-validate");
  if (options.nesterov && !traits_of_optimizer(options.optimizer).has_momentum)
    reject("--nesterov belongs to sgd and muon, not to {}", options.optimizer);
  if (options.nesterov && options.momentum == 0) reject("--nesterov needs a --momentum above 0");
  if (options.patience && options.no_validate)
    reject("--patience needs the scores that --no-validate leaves out");
  if (options.resume == "auto" && options.save_dir.empty())
    reject("--resume auto needs a --save-dir to look in");
  if (options.virtual_ranks && options.no_deterministic)
    reject("--virtual-ranks promises the same bits, and --no-deterministic gives them up");
  if (options.start_epoch >= options.epochs)
    reject("--start-epoch {} leaves none of the {} --epochs", options.start_epoch, options.epochs);
  if (options.trace && options.evaluate)
    reject("--trace records training steps, and --evaluate makes none");
  if (simulated_link(options) && options.dist_backend == "nccl")
    reject("a simulated link cannot slow NCCL; use --dist-backend gloo");
}

void complete_compression(const Task& task, Options& options) {
  const auto compress = options.get<std::string>("compress");
  if (compress != "none" && task.comm_hook) {
    reject("--compress {} cannot go with the communication hook that {} has of its own", compress,
           task.name);
  }
  if (compress != "powersgd" && options.is_set("powersgd-rank"))
    reject("--powersgd-rank needs --compress powersgd");
  if (compress == "powersgd" && !options.is_set("powersgd-rank"))
    options.extra["powersgd-rank"] = dist::PowerSgdOptions().rank;
}

void complete_schedule(Options& options) {
  for (const char* flag : {"milestones", "lr-gamma"}) {
    if (options.is_set(flag) && options.lr_schedule != "step")
      reject("--{} belongs to --lr-schedule step, not to {}", flag, options.lr_schedule);
  }
  if (options.is_set("milestones"))
    options.extra["milestones"] = fmt::format("{}", fmt::join(milestones_of(options), ","));
}

void complete_model_ema(Options& options) {
  const bool averages = options.get<bool>("model-ema");
  if (!averages && options.is_set("model-ema-decay")) reject("--model-ema-decay needs --model-ema");
  if (averages && !options.is_set("model-ema-decay")) options.extra["model-ema-decay"] = 0.999;
}

}  // namespace

void check_task(const Task& task) {
  require(task.data && task.model && task.loss, "Task: it needs data, a model and a loss");
  std::set<std::string> none;
  require_new_name(task.name, "task", none);
  std::set<std::string> flags = {"h", "help", "version", "config"};
  for (const Shorthand& shorthand : shorthands) flags.emplace(shorthand.name);
  for (const Flag& flag : flags_of(task)) {
    for (const std::string& name : names_of(flag)) require_new_name(name, "flag", flags);
  }

  std::set<std::string> recipes = {no_recipe};
  for (const Recipe& recipe : task.recipes) require_new_name(recipe.name, "recipe", recipes);

  // The run's files have these keys beside those of the metrics.
  std::set<std::string> metrics = {"epoch", "index", "loss", "path", "samples", "sha256"};
  bool has_monitor = task.monitor == "loss";
  for (const Metric& metric : task.metrics) {
    require_new_name(metric.name, "metric", metrics);
    if (metric.kind == Metric::Kind::accuracy)
      require_new_name("correct_" + metric.name, "metric", metrics);
    const auto names = [&](const std::string& name, Metric::Kind kind) {
      const auto found = std::ranges::find(task.metrics, name, &Metric::name);
      return found != task.metrics.end() && found->kind == kind;
    };
    require(
        metric.kind != Metric::Kind::balanced ||
            (names(metric.of, Metric::Kind::accuracy) && names(metric.by, Metric::Kind::detail)),
        "Task: the balanced metric \"{}\" must be `of` an accuracy and `by` a detail", metric.name);
    has_monitor |= metric.name == task.monitor && metric.kind != Metric::Kind::detail;
  }
  require(has_monitor, "Task: the monitor \"{}\" is neither the loss, a mean nor an accuracy",
          task.monitor);
  require(task.metrics.empty() || task.evaluate, "Task: its metrics need an evaluate function");
  for (const auto& callback : task.callbacks)
    require(callback != nullptr, "Task: a callback is null");
}

void expand_home(std::string& path) {
  if (path != "~" && !path.starts_with("~/")) return;
  const char* home = std::getenv("HOME");
  if (home == nullptr) reject("cannot expand {}, because HOME is not set", path);
  path.replace(0, 1, home);
}

void split_device(Options& options) {
  if (!is_numbered_gpu(options.device)) return;
  const int64_t gpu = number_of_gpu(options.device);
  if (options.gpu && *options.gpu != gpu)
    reject("--device {} contradicts --gpu {}", options.device, *options.gpu);
  options.device = "cuda";
  options.gpu = gpu;
}

void complete_options(const Task& task, Options& options) {
  check_values(task, options);
  split_device(options);
  check_combinations(options);
  if (task.configure) task.configure(options);
  complete_compression(task, options);
  complete_schedule(options);
  complete_model_ema(options);
  if (!traits_of_optimizer(options.optimizer).has_momentum) options.momentum.reset();
  for (std::string* path : {&options.data, &options.init_from, &options.save_dir, &options.resume})
    expand_home(*path);
  for (const Flag& flag : task.flags) {
    const auto value = options.extra.find(name_of(flag));
    if (flag.accepts.placeholder != "FILE" || value == options.extra.end()) continue;
    if (auto* path = std::get_if<std::string>(&value->second)) expand_home(*path);
  }
  // A job that may be restarted needs a folder that its next attempt will find.
  if (options.save_dir.empty()) options.save_dir = folder_named_by_launcher(task);
}

}  // namespace lockstep::train
