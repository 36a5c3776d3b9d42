#include "loop/setup.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <sstream>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/environment.h"
#include "lockstep/nn/layers.h"
#include "lockstep/tensor/version.h"

#include "checkpoint/restart.h"
#include "checkpoint/run_id.h"
#include "logging/json.h"
#include "loop/agreement.h"
#include "loop/device.h"
#include "loop/model_ema.h"
#include "loop/optimizers.h"
#include "loop/parameter_groups.h"
#include "loop/precision.h"
#include "loop/seeds.h"
#include "loop/step_graph.h"
#include "options/task_options.h"

namespace lockstep::train {

using internal::reject;

namespace {

void require_heeded_by_rank_zero(const Task& task, const Options& options,
                                 dist::ProcessGroup& group) {
  const Options& defaults =
      defaults_of(task, task.recipes.empty() ? "" : options.get<std::string>("recipe"));
  for (const Flag& flag : flags_of(task)) {
    if (flag.rules.ranks != FlagRules::Ranks::rank_zero) continue;
    const bool is_given = value_of(flag, options) != value_of(flag, defaults);
    const std::vector<std::string> all = dist::all_gather_strings(group, is_given ? "given" : "");
    const auto first = std::ranges::find(all, "given");
    if (first == all.begin() || first == all.end()) continue;
    reject("rank {} was given --{}, but rank 0, which reads the file, was not", first - all.begin(),
           name_of(flag));
  }
}

void require_same_options(const Task& task, const Options& options, dist::ProcessGroup& group) {
  std::vector<Flag> flags = flags_of(task);
  std::erase_if(flags,
                [](const Flag& flag) { return flag.rules.ranks != FlagRules::Ranks::must_agree; });
  std::string names;
  std::string values;
  for (const Flag& flag : flags) {
    names += name_of(flag) + ' ';
    values += to_string(value_of(flag, options)) + '\n';
  }
  if (difference_in(group, "", names + values).empty()) return;
  require_same(group, "the flags that the program has", names);
  for (const Flag& flag : flags)
    require_same(group, name_in_messages(flag, options), to_string(value_of(flag, options)));
}

/// Rank 0 decides --overwrite. It also names the default folder, which each launcher would name
/// after itself.
void share_folder_options(const Task& task, Options& options, dist::ProcessGroup& group) {
  options.overwrite = from_rank_zero(group, int64_t{options.overwrite}) != 0;
  const bool is_default = options.save_dir == folder_named_by_launcher(task);
  const std::string of_rank_zero = from_rank_zero(group, is_default ? options.save_dir : "");
  if (is_default) options.save_dir = of_rank_zero;
}

/// These decide when the ranks communicate, so one value must hold for all.
void share_logging_options(Options& options, dist::ProcessGroup& group) {
  options.print_freq = from_rank_zero(group, options.print_freq);
  const int64_t every = from_rank_zero(group, options.checkpoint_every.value_or(0));
  options.checkpoint_every = every > 0 ? std::optional(every) : std::nullopt;
  options.explain = largest_on_any_rank(group, int64_t{options.explain}) > 0;
  options.no_cuda_graph = largest_on_any_rank(group, int64_t{options.no_cuda_graph}) > 0;
  options.tensorboard = largest_on_any_rank(group, int64_t{options.tensorboard}) > 0;
  const int64_t traced = largest_on_any_rank(group, options.trace ? options.trace_steps : 0);
  options.trace = traced > 0;
  if (options.trace) options.trace_steps = traced;
}

/// Rank 0 reads the file, so it need not be on the other machines.
std::optional<Weights> initial_weights(const Task& task, const Options& options,
                                       std::optional<Resume>& resume, dist::ProcessGroup& group) {
  if (resume)
    return Weights{resume->path, std::move(resume->checkpoint.model),
                   resume->checkpoint.model_card};
  Weights weights;
  succeed_together(group, [&] {
    if (group.rank() != 0) return;
    const bool asks_task = options.init_from.empty() && task.initial_weights;
    const std::string path = asks_task ? task.initial_weights(options).string() : options.init_from;
    if (!path.empty()) weights = read_weights(path);
  });
  weights.source = from_rank_zero(group, weights.source);
  if (weights.source.empty()) return std::nullopt;
  if (group.size() == 1) return weights;
  weights.model_card = from_rank_zero(group, weights.model_card);
  weights.tensors =
      decode_safetensors(from_rank_zero(group, encode_safetensors({weights.tensors}))).tensors;
  return weights;
}

/// Makes the virtual ranks the world size, unless they are set, and the batch size their share of
/// --global-batch-size, if that is set.
int settle_virtual_ranks(Options& options, int world_size) {
  const int64_t count = options.virtual_ranks.emplace(options.virtual_ranks.value_or(world_size));
  if (count < world_size) {
    reject("--virtual-ranks {} is too few for {} ranks: each needs at least one", count,
           world_size);
  }
  if (options.sync_bn && count > world_size && !options.evaluate) {
    reject(
        "--sync-bn needs all virtual ranks at once, so --virtual-ranks {0} takes {0} ranks, not "
        "{1}",
        count, world_size);
  }
  if (const std::optional<int64_t> global = options.global_batch_size) {
    if (*global % count != 0) {
      reject("--global-batch-size {} does not divide evenly among {} {}ranks", *global, count,
             count > world_size ? "virtual " : "");
    }
    options.batch_size = *global / count;
  }
  if (options.batch_size * options.accumulate > std::numeric_limits<int64_t>::max() / count) {
    reject("the global batch is too large to count: {} ranks x --batch-size {} x --accumulate {}",
           count, options.batch_size, options.accumulate);
  }
  return static_cast<int>(count);
}

void load_data(const Task& task, Setup& setup, Fingerprints& fingerprints) {
  Data& data = setup.data = task.data(setup);
  const Options& options = setup.options;
  if (options.evaluate) data.train.reset();
  if (options.no_validate) data.validation.reset();
  internal::require(data.train || options.evaluate, "Task: its data has no training set");
  internal::require(data.model_card.empty() || Json::accept(data.model_card),
                    "Task: its model card is not JSON");
  if (data.train && data.train->size() == 0)
    reject("the training set in {} has no samples", options.data);
  if (!data.validation && (options.evaluate || options.patience)) {
    reject("--{} needs a validation set, and {} has none",
           options.evaluate ? "evaluate" : "patience", task.name);
  }
  for (const auto& [split, set] :
       {std::pair("train", data.train), {"validation", data.validation}}) {
    if (set) fingerprints[split] = {set->size(), set->content_fingerprint()};
  }
}

void make_plan(Plan& plan, const Options& options, int64_t dataset_size) {
  int64_t samples = (dataset_size + plan.virtual_ranks - 1) / plan.virtual_ranks;
  if (options.drop_last) samples -= samples % options.batch_size;
  if (samples == 0) {
    reject(
        "--drop-last leaves nothing to train on: each rank has fewer samples than its batch of {}",
        options.batch_size);
  }
  plan.samples_per_epoch = samples;
  plan.samples_per_step = options.batch_size * options.accumulate;
  plan.steps_per_epoch = (samples + plan.samples_per_step - 1) / plan.samples_per_step;
  const int64_t all_steps = options.epochs * plan.steps_per_epoch;
  plan.first_step = options.start_epoch * plan.steps_per_epoch;
  plan.last_step = std::min(all_steps, plan.first_step + options.max_steps.value_or(all_steps));
}

/// Remarks on options that are allowed, but unlikely to do what the user hopes.
void add_notes(const Task& task, Setup& setup, nn::Module& model) {
  const Options& options = setup.options;
  if (options.evaluate && !setup.weights)
    setup.notes.emplace_back("without --init-from or --resume, the weights are untrained");
  bool has_batch_norm = false;
  model.for_each_module([&](const std::string& /*path*/, nn::Module& part) {
    has_batch_norm |= dynamic_cast<nn::BatchNorm2d*>(&part) != nullptr;
  });
  if (options.sync_bn && !has_batch_norm)
    setup.notes.push_back(setup.model_name + " has no batch norm for --sync-bn to act on");
  if (options.is_set("norm-weight-decay") && parameters_of_norms(model).empty())
    setup.notes.push_back(setup.model_name + " has no norm for --norm-weight-decay to act on");
  if (options.is_set("milestones") && milestones_of(options).back() >= options.epochs)
    setup.notes.emplace_back(
        "the run ends before the last of its --milestones, which count epochs");
  if (options.sync == "naive" && !std::isnan(options.bucket_mb) &&
      options.bucket_mb != task.defaults.bucket_mb)
    setup.notes.emplace_back("--sync naive has no buckets for --bucket-mb to act on");
  for (const auto& [flag, evaluate] : task.final_validations) {
    internal::require(evaluate != nullptr, "Task: --{} has no evaluate function", flag);
    if (options.get<bool>(flag) && !setup.data.validation)
      setup.notes.push_back("there is no validation for --" + flag + " to act on");
  }
}

/// Open MPI's mpirun gives the least time of all launchers.
void note_time_to_stop(const Options& options, std::vector<std::string>& notes) {
  using internal::environment_variable;
  if (options.evaluate || environment_variable("OMPI_COMM_WORLD_RANK").empty() ||
      !environment_variable("OMPI_MCA_odls_base_sigkill_timeout").empty())
    return;
  notes.emplace_back(
      "mpirun kills a second after its SIGTERM, which may be too soon to save; give it --mca "
      "odls_base_sigkill_timeout 30, or stop it with SIGUSR1");
}

void make_data_and_model(const Task& task, Prepared& run, const dist::Membership& self) {
  Setup& setup = run.setup;
  check_precision(setup.options, self);
  configure_backends(setup.options);
  run.provenance.platform = platform_of(self.device);
  setup.notes = notes_on_device(setup.options, self);
  setup.model_name = task.name;
  load_data(task, setup, run.provenance.data);

  Rng rng = rng_for(setup.options, Randomness::weights);
  run.model = task.model(rng, setup);
  internal::require(run.model != nullptr, "Task: its model is null");
  add_notes(task, setup, *run.model);
  if (std::optional<Weights> weights = std::exchange(setup.weights, std::nullopt)) {
    const Weights loaded = load_weights(*run.model, *std::move(weights), setup.model_name);
    std::ranges::copy(loaded.notes, std::back_inserter(setup.notes));
    std::ranges::copy(loaded.warnings, std::back_inserter(setup.warnings));
  }
  run.model->to(self.device);
}

void note_other_platforms(const Platform& platform, dist::ProcessGroup& group,
                          std::vector<std::string>& notes) {
  std::istringstream names(
      from_rank_zero(group, fmt::format("{}", fmt::join(entries_that_decide_bits(platform), " "))));
  for (std::string name; names >> name;) {
    const std::string difference = difference_in(group, name, entry_of(platform, name));
    if (!difference.empty())
      notes.push_back(difference + "; another layout of the ranks may give other bits");
  }
}

}  // namespace

Prepared prepare(const Task& task, Options given, dist::ProcessGroup& group) {
  Prepared run{.setup = {.options = std::move(given)}};
  Options& options = run.setup.options;
  std::vector<std::string>& notes = run.setup.notes;
  succeed_together(group, [&] {
    check_task(task);
    complete_options(task, options);
  });
  require_same(group, "the program", task.name + " " + version());
  require_heeded_by_rank_zero(task, options, group);

  share_folder_options(task, options, group);
  run.job = describe_job(task, options, group);
  run.resume = find_checkpoint(task, options, group);
  run.setup.weights = initial_weights(task, options, run.resume, group);
  const Resume* continued = run.resume && !options.evaluate ? &*run.resume : nullptr;
  succeed_together(group, [&] {
    if (continued != nullptr) inherit_virtual_ranks(options, *continued, group.size());
    run.plan.virtual_ranks = settle_virtual_ranks(options, group.size());
  });
  const bool is_precision_auto = options.precision == "auto";
  std::optional<std::string> note_on_precision;
  succeed_together(group,
                   [&] { note_on_precision = settle_precision(options, run.resume, group); });
  require_same_options(task, options, group);
  share_logging_options(options, group);
  if (continued != nullptr) continue_run(task, options, *continued, is_precision_auto);

  succeed_together(group, [&] { make_data_and_model(task, run, group.membership()); });
  if (note_on_precision) notes.push_back(*note_on_precision);
  note_time_to_stop(options, notes);
  require_same(group, "the data", to_string(run.provenance.data));
  if (continued != nullptr) inherit_bucket_size(options, *continued);
  if (continued != nullptr) compare_with(*continued, options, run.provenance, notes);
  if (run.resume && options.evaluate) note_trained_flags(task, options, *run.resume, notes);
  note_other_platforms(run.provenance.platform, group, notes);
  if (!options.evaluate) make_plan(run.plan, options, run.setup.data.train->size());
  if (const auto note = note_on_model_ema(options, run.plan)) notes.push_back(*note);
  if (continued != nullptr) run.run_id = continued->checkpoint.run_id;
  if (!run.resume && !options.evaluate && group.rank() == 0)
    run.run_id = new_run_id(task, options, run.provenance.data, *run.model);
  std::ranges::move(notes_on_cuda_graph(task, options, run.plan, group.membership()),
                    std::back_inserter(notes));
  return run;
}

}  // namespace lockstep::train
