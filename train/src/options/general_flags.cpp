#include <algorithm>
#include <ranges>

#include "loop/optimizers.h"
#include "options/task_options.h"

namespace lockstep::train {
namespace {

std::vector<std::pair<std::string, std::vector<Flag>>> flags_by_group() {
  using O = Options;
  using Ranks = FlagRules::Ranks;
  using Resume = FlagRules::Resume;
  const auto one_of = [](std::vector<std::string> names) {
    return Accepts{.choices = std::move(names)};
  };
  const auto text = [](const char* placeholder) { return Accepts{.placeholder = placeholder}; };
  const Accepts from_zero{0, 1e9};
  const Accepts from_one{1, 1e9};
  const Accepts above_zero{std::numeric_limits<double>::min(), 1e9};
  constexpr FlagRules local = local_flag;
  constexpr FlagRules per_machine{Ranks::may_differ, Resume::may_change};
  constexpr FlagRules changeable{Ranks::must_agree, Resume::may_change};

  // clang-format off
  return {
    {"Data", {
      {"data,data-path", &O::data, "Where the data set is; the same as DATA", text("PATH"), per_machine},
      {"drop-last", &O::drop_last, "Leave out a rank's short last batch"},
      {"workers,j,num-workers", &O::workers, "Threads that load ahead; by default, folders on a GPU get more if cores allow", {0, 256}, local}}},
    {"Model", {
      {"init-from", &O::init_from, "Start from the weights in a safetensors or .pth file, or a checkpoint", text("FILE"), {Ranks::rank_zero, Resume::inherit}},
      {"sync-bn", &O::sync_bn, "Take batch-norm statistics over all ranks"},
      {"model-ema", false, "Validate and save a moving average of the weights"},
      {"model-ema-decay", std::optional<double>(), "Share of that average that each step keeps; 0.999 by default", {0, 1}}}},
    {"Optimiser", {
      {"optimizer", &O::optimizer, "The update rule", one_of(optimizer_names())},
      {"lr,learning-rate", &O::lr, "Learning rate; another kind of --optimizer makes it 0.001, or 0.02 for muon", from_zero},
      {"momentum", &O::momentum, "Momentum of sgd and muon", {0, 1}},
      {"nesterov", &O::nesterov, "Use Nesterov's momentum, as muon does by default"},
      {"weight-decay,wd", &O::weight_decay, "Weight decay", from_zero},
      {"norm-weight-decay", std::optional<double>(), "Weight decay of the normalisation layers; by default --weight-decay", from_zero},
      {"bias-weight-decay", std::optional<double>(), "Weight decay of all biases, those of normalisation layers too", from_zero},
      {"lr-schedule", &O::lr_schedule, "step drops at the --milestones; linear and cosine end at 0", one_of(schedule_names())},
      {"milestones", "", "Epochs after which step drops the rate; by default every 30", text("EPOCH...")},
      {"lr-gamma", std::optional<double>(), "Factor of each such drop; 0.1 by default", {0, 1}},
      {"warmup-epochs", &O::warmup_epochs, "Raise the learning rate linearly for this long", from_zero},
      {"clip-grad-norm", &O::clip_grad_norm, "Largest L2 norm of the averaged gradient", above_zero},
      {"shard-optimizer", false, "Give each rank a share of the optimiser's state; the bits are the same", {}, {Ranks::must_agree, Resume::may_change, false}},
      {"accumulate", &O::accumulate, "Batches per optimiser step", from_one}}},
    {"Length", {
      {"epochs,epoch", &O::epochs, "Passes over the training set", from_one, {.resume = Resume::may_grow}},
      {"start-epoch", &O::start_epoch, "Epochs of the schedule to leave out at the start", from_zero},
      {"max-steps", &O::max_steps, "Stop early, then validate and save; the schedule stays", from_zero, changeable},
      {"patience", &O::patience, "Stop after this many epochs without a better validation", from_one},
      {"batch-size,b", &O::batch_size, "Samples per batch on each (virtual) rank", from_one},
      {"global-batch-size", &O::global_batch_size, "Samples per batch on all ranks, before --accumulate", from_one, local},
      {"val-batch-size", &O::val_batch_size, "Samples per validation batch", from_one},
      {"evaluate,e", &O::evaluate, "Only validate, and write predictions.jsonl"},
      {"no-validate", &O::no_validate, "Only train"}}},
    {"Ranks", {
      {"rank", &O::rank, "This process's number; by default RANK, or 0", from_zero, local},
      {"world-size", &O::world_size, "Number of processes; by default WORLD_SIZE, or 1", from_one, local},
      {"local-rank", &O::local_rank, "Number on this machine; by default LOCAL_RANK, or worked out", from_zero, local},
      {"dist-url", &O::dist_url, "Where ranks meet: tcp://HOST:PORT, file://PATH or env://", text("URL"), local},
      {"dist-backend", &O::dist_backend, "auto is nccl if each rank has a GPU of its own", one_of({"auto", "gloo", "nccl"}), local},
      {"dist-timeout", &O::dist_timeout, "Seconds to wait for the other ranks, each time", above_zero, local},
      {"multiprocessing-distributed", &O::multiprocessing_distributed, "Start a process per GPU; --rank, --world-size and -b then count machines", {}, local},
      {"virtual-ranks", &O::virtual_ranks, "Give the bits that this many ranks would, on any fewer", {1, 4096}},
      {"sync", &O::sync, "How gradients are averaged; all give the same bits", one_of({"naive", "bucketed", "overlap"}), changeable},
      {"bucket-mb", &O::bucket_mb, "Most MiB of gradients per all-reduce; by default the sizes are planned", from_zero, changeable},
      {"compress", "none", "How gradients are compressed, for a slow link", one_of({"none", "bf16", "powersgd"})},
      {"powersgd-rank", std::optional<int64_t>(), "Rank of powersgd's approximation; 4 by default", {1, 1024}}}},
    {"Device", {
      {"device", &O::device, "Where to compute; auto takes a GPU if it can, and cuda:N takes GPU N", one_of({"auto", "cpu", "cuda", numbered_gpu}), per_machine},
      {"gpu", &O::gpu, "Which GPU; by default the local rank", {0, last_gpu}, local},
      {"threads", &O::threads, "Threads per rank; by default its share of the cores", {1, 1024}, local},
      {"precision", &O::precision, "Arithmetic; auto is tf32 on GPUs that have it, else fp32", one_of({"auto", "fp32", "tf32", "bf16", "fp16"})},
      {"seed", &O::seed, "Decides the weights, the order and the augmentation", {0, 0x1p63}},
      {"no-deterministic", &O::no_deterministic, "On GPUs, give up repeatable bits for speed"},
      {"no-cuda-graph", &O::no_cuda_graph, "On GPUs, launch each operation by itself; the bits are the same", {}, local}}},
    {"Output", {
      {"save-dir,save-path", &O::save_dir, "Where the run is saved; by default runs/APP-TIMESTAMP", text("DIR"), local},
      {"overwrite", &O::overwrite, "Replace an earlier run in that folder", {}, local},
      {"checkpoint-every", &O::checkpoint_every, "Steps between checkpoints, besides one for each epoch", from_one, local},
      {"resume", &O::resume, "Go on from a checkpoint; auto takes --save-dir's, if any", text("FILE|auto"), {Ranks::rank_zero, Resume::may_change, false}},
      {"print-freq,p", &O::print_freq, "Steps between log lines", from_one, local}}},
    {"Watching the run", {
      {"explain", &O::explain, "Say what each rank gets and sends, and where time goes", {}, local},
      {"trace", &O::trace, "Write trace.json, a timeline of all ranks for Perfetto", {}, local},
      {"trace-steps", &O::trace_steps, "Steps in that timeline, from the first", {1, 200}, local},
      {"tensorboard", &O::tensorboard, "Write the metrics for TensorBoard too", {}, local},
      {"simulated-latency-ms", &O::simulated_latency_ms, "Simulate a link with this latency between the ranks", {0, 1000}, changeable},
      {"simulated-mbps", &O::simulated_mbps, "Simulate a link of this many Mbit/s", {0.1, 1e9}, changeable}}}};
  // clang-format on
}

}  // namespace

const std::vector<Flag>& general_flags() {
  static const std::vector<Flag> all = [] {
    std::vector<Flag> flags;
    for (const auto& [group, rows] : flags_by_group()) {
      for (const Flag& row : rows) flags.emplace_back(row).group = group;
    }
    return flags;
  }();
  return all;
}

std::vector<Flag> flags_of(const Task& task) {
  std::vector<Flag> flags = general_flags();
  if (!task.recipes.empty()) {
    Accepts names{.choices = {no_recipe}};
    for (const Recipe& recipe : task.recipes) names.choices.push_back(recipe.name);
    flags.insert(
        flags.begin(),
        {"recipe", no_recipe, "A set of defaults, which flags override", names, {}, "Recipe"});
  }
  for (const Flag& own : task.flags) {
    // After the last of its group. A new group comes first.
    const auto last = std::ranges::find(flags | std::views::reverse, own.group, &Flag::group);
    flags.insert(last.base(), own);
  }
  return flags;
}

const Options& defaults_of(const Task& task, std::string_view recipe) {
  const auto found = std::ranges::find(task.recipes, recipe, &Recipe::name);
  return found == task.recipes.end() ? task.defaults : found->defaults;
}

Settings settings_of(const Task& task, const Options& options) {
  Settings settings;
  for (const Flag& flag : flags_of(task))
    settings.emplace_back(name_of(flag), value_of(flag, options));
  return settings;
}

std::string name_in_messages(const Flag& flag, const Options& options) {
  const bool is_derived = name_of(flag) == "batch-size" && options.global_batch_size;
  return "--" + name_of(flag) + (is_derived ? " (from --global-batch-size)" : "");
}

}  // namespace lockstep::train
