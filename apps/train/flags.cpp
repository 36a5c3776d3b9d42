#include "train/flags.h"

#include <algorithm>
#include <charconv>
#include <concepts>
#include <limits>
#include <string_view>
#include <utility>

#include <fmt/ranges.h>

#include "lockstep/internal/check.h"

namespace lockstep::train {

using internal::reject;

namespace {

using Names = std::vector<std::string>;

struct Bounds {
  double least;
  double most;
  std::string_view in_words;
};

constexpr Bounds from_zero{0, 1e9, "from 0 to 10^9"};
constexpr Bounds from_one{1, 1e9, "from 1 to 10^9"};
constexpr Bounds above_zero{std::numeric_limits<double>::min(), 1e9, "above 0, up to 10^9"};
constexpr Bounds fraction{0, 1, "from 0 to 1"};

template <typename Number>
Number parse_number(std::string_view text, const Bounds& bounds) {
  const std::string_view digits = text.substr(text.starts_with('+') ? 1 : 0);
  Number value{};
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  const auto real = static_cast<double>(value);
  const bool is_in_bounds = bounds.least <= real && real <= bounds.most;
  if (error != std::errc() || end != digits.end() || !is_in_bounds) {
    reject("expected a {}number {}, but got \"{}\"", std::integral<Number> ? "whole " : "",
           bounds.in_words, text);
  }
  return value;
}

/// Writes the table of flags.
class FlagList {
 public:
  void group(std::string name) { group_ = std::move(name); }

  void toggle(Names names, bool& member, std::string help) {
    const auto set = [&member](const std::string& text) {
      if (text != "true" && text != "false") reject("expected true or false, but got \"{}\"", text);
      member = text == "true";
    };
    add(std::move(names), "", std::move(help), set, [&member] { return member; });
  }

  void text(Names names, std::string value_name, std::string& member, std::string help) {
    const auto set = [&member](const std::string& text) {
      if (text.empty()) reject("the value is empty");
      if (text.starts_with("--")) reject("expected a value, but got the flag {}", text);
      member = text;
    };
    add(std::move(names), std::move(value_name), std::move(help), set,
        [&member] { return member.empty() ? FlagValue() : FlagValue(member); });
  }

  void choice(Names names, std::string& member, const Names& choices, std::string help) {
    const auto set = [&member, choices](const std::string& text) {
      if (std::ranges::count(choices, text) == 0) {
        reject("expected one of {}, but got \"{}\"", fmt::join(choices, ", "), text);
      }
      member = text;
    };
    add(std::move(names), fmt::format("{}", fmt::join(choices, "|")), std::move(help), set,
        [&member] { return member; });
  }

  /// `Member` is a number, or an optional one.
  template <typename Member>
  void number(Names names, Member& member, const Bounds& bounds, std::string help) {
    using Number = typename decltype(std::optional(member))::value_type;
    using Wide = std::conditional_t<std::integral<Number>, int64_t, double>;
    const auto get = [&member] {
      const std::optional<Number> value = member;
      return value ? FlagValue(Wide{*value}) : FlagValue();
    };
    add(
        std::move(names), std::integral<Number> ? "N" : "X", std::move(help),
        [&member, bounds](const std::string& text) { member = parse_number<Number>(text, bounds); },
        get);
  }

  std::vector<Flag> take() { return std::move(flags_); }

 private:
  void add(Names names, std::string value_name, std::string help,
           std::function<void(const std::string&)> set, std::function<FlagValue()> get) {
    flags_.push_back({std::move(names), std::move(value_name), std::move(help), group_,
                      std::move(set), std::move(get)});
  }

  std::string group_;
  std::vector<Flag> flags_;
};

void add_data_and_model(FlagList& list, const App& app, Config& config) {
  list.group("Data");
  list.text({"data", "data-path"}, "PATH", config.data, "Where the data set is; the same as DATA");
  if (app.reads_folders()) {
    list.text({"image-size"}, "SIZES", config.image_size,
              "224 by default; 128:0,224:15 changes it at epoch 15");
    list.toggle({"exif-orientation"}, config.exif_orientation,
                "Turn photos the way that their EXIF tag says");
    list.toggle({"skip-bad-images"}, config.skip_bad_images,
                "List the pictures that cannot be read, and go on");
  } else {
    list.choice({"dataset"}, config.dataset, app.datasets, "Which data set");
    list.toggle({"download"}, config.download, "Fetch the data set if it is not there");
  }
  list.toggle({"dummy"}, config.dummy, "Use made-up data, to measure speed");
  list.toggle({"no-augment"}, config.no_augment, "Train on the pictures as they are");
  list.toggle({"drop-last"}, config.drop_last, "Leave out a rank's short last batch");
  list.number({"workers", "j", "num-workers"}, config.workers, {0, 256, "from 0 to 256"},
              "Threads that load batches ahead");

  list.group("Model");
  list.choice({"arch", "a"}, config.arch, app.architectures, "The network");
  list.text({"init-from"}, "FILE", config.init_from,
            "Start from the weights in a safetensors file or a checkpoint");
  if (app.reads_folders()) {
    list.toggle({"pretrained"}, config.pretrained, "Start a ResNet from timm's ImageNet weights");
  }
  list.toggle({"sync-bn"}, config.sync_bn, "Take batch-norm statistics over all ranks");
}

void add_optimizer(FlagList& list, Config& config) {
  list.group("Optimiser");
  list.choice({"optimizer"}, config.optimizer, {"sgd", "adam", "adamw"}, "The update rule");
  list.number({"lr", "learning-rate"}, config.lr, from_zero,
              "Learning rate; adam and adamw default to 0.001");
  list.number({"momentum"}, config.momentum, fraction, "Momentum of sgd");
  list.toggle({"nesterov"}, config.nesterov, "Use Nesterov's momentum in sgd");
  list.number({"weight-decay", "wd"}, config.weight_decay, from_zero, "Weight decay");
  list.choice({"lr-schedule"}, config.lr_schedule, {"constant", "step", "cosine"},
              "step is x 0.1 every 30 epochs; cosine ends at 0");
  list.number({"warmup-epochs"}, config.warmup_epochs, from_zero,
              "Raise the learning rate linearly for this long");
  list.number({"label-smoothing"}, config.label_smoothing, fraction,
              "Share of the target spread over all classes");
  list.number({"clip-grad-norm"}, config.clip_grad_norm, above_zero,
              "Largest L2 norm of the averaged gradient");
  list.number({"accumulate"}, config.accumulate, from_one, "Batches per optimiser step");
}

void add_length(FlagList& list, Config& config) {
  list.group("Length");
  list.number({"epochs", "epoch"}, config.epochs, from_one, "Passes over the training set");
  list.number({"start-epoch"}, config.start_epoch, from_zero,
              "Epochs of the schedule to leave out at the start");
  list.number({"max-steps"}, config.max_steps, from_zero,
              "Stop early, then validate and save; the schedule stays");
  list.number({"patience"}, config.patience, from_one,
              "Stop after this many epochs without a better top-1");
  list.number({"batch-size", "b"}, config.batch_size, from_one,
              "Samples per batch on each (virtual) rank");
  list.number({"global-batch-size"}, config.global_batch_size, from_one,
              "Samples per batch on all ranks, before --accumulate");
  list.number({"val-batch-size"}, config.val_batch_size, from_one, "Samples per validation batch");
  list.toggle({"evaluate", "e"}, config.evaluate, "Only validate, and write predictions.jsonl");
  list.toggle({"no-validate"}, config.no_validate, "Only train");
}

void add_ranks(FlagList& list, Config& config) {
  list.group("Ranks");
  list.number({"rank"}, config.rank, from_zero, "This process's number; by default RANK, or 0");
  list.number({"world-size"}, config.world_size, from_one,
              "Number of processes; by default WORLD_SIZE, or 1");
  list.number({"local-rank"}, config.local_rank, from_zero,
              "Number on this machine; by default LOCAL_RANK, or worked out");
  list.text({"dist-url"}, "URL", config.dist_url,
            "Where ranks meet: tcp://HOST:PORT, file://PATH or env://");
  list.choice({"dist-backend"}, config.dist_backend, {"auto", "gloo", "nccl"},
              "auto is nccl if each rank has a GPU of its own");
  list.number({"dist-timeout"}, config.dist_timeout, above_zero,
              "Seconds to wait for the other ranks, each time");
  list.toggle({"multiprocessing-distributed"}, config.multiprocessing_distributed,
              "Start a process per GPU; --rank, --world-size and -b then count machines");
  list.number({"virtual-ranks"}, config.virtual_ranks, {1, 4096, "from 1 to 4096"},
              "Give the bits that this many ranks would, on any fewer");
  list.choice({"sync"}, config.sync, {"naive", "bucketed", "overlap"},
              "How gradients are averaged; all give the same bits");
  list.number({"bucket-mb"}, config.bucket_mb, from_zero, "MiB of gradients per all-reduce");
}

void add_device_and_output(FlagList& list, Config& config) {
  list.group("Device");
  list.choice({"device"}, config.device, {"auto", "cpu", "cuda"},
              "Where to compute; auto takes a GPU if it can");
  list.number({"gpu"}, config.gpu, {0, 1023, "from 0 to 1023"},
              "Which GPU; by default the local rank");
  list.number({"threads"}, config.threads, {1, 1024, "from 1 to 1024"},
              "Threads per rank; by default its share of the cores");
  list.choice({"precision"}, config.precision, {"fp32", "tf32", "bf16", "fp16"},
              "Arithmetic; the CPU has fp32 only");
  list.number({"seed"}, config.seed, {0, 0x1p63, "from 0 to 2^63 - 1"},
              "Decides the weights, the order and the augmentation");
  list.toggle({"no-deterministic"}, config.no_deterministic,
              "On GPUs, give up repeatable bits for speed");

  list.group("Output");
  list.text({"save-dir", "save-path"}, "DIR", config.save_dir,
            "Where rank 0 writes; by default runs/APP-TIMESTAMP");
  list.toggle({"overwrite"}, config.overwrite, "Replace an earlier run in that folder");
  list.number({"checkpoint-every"}, config.checkpoint_every, from_one,
              "Steps between checkpoints, besides one for each epoch");
  list.text({"resume"}, "FILE|auto", config.resume,
            "Go on from a checkpoint; auto takes --save-dir's, if any");
  list.number({"print-freq", "p"}, config.print_freq, from_one, "Steps between log lines");
}

void add_watching(FlagList& list, Config& config) {
  list.group("Watching the run");
  list.toggle({"explain"}, config.explain,
              "Say what each rank gets and sends, and where time goes");
  list.toggle({"trace"}, config.trace, "Write trace.json, a timeline of all ranks for Perfetto");
  list.number({"trace-steps"}, config.trace_steps, {1, 200, "from 1 to 200"},
              "Steps in that timeline, from the first");
  list.toggle({"tensorboard"}, config.tensorboard, "Write the metrics for TensorBoard too");
  list.number({"simulated-latency-ms"}, config.simulated_latency_ms, {0, 1000, "from 0 to 1000"},
              "Simulate a link with this latency between the ranks");
  list.number({"simulated-mbps"}, config.simulated_mbps, {0.1, 1e9, "from 0.1 to 10^9"},
              "Simulate a link of this many Mbit/s");
}

}  // namespace

std::string to_string(const FlagValue& value) {
  return std::visit(
      []<typename T>(const T& content) -> std::string {
        if constexpr (std::same_as<T, std::monostate>) {
          return "not set";
        } else {
          return fmt::format("{}", content);
        }
      },
      value);
}

std::vector<Flag> flags_of(const App& app, Config& config) {
  FlagList list;
  add_data_and_model(list, app, config);
  add_optimizer(list, config);
  add_length(list, config);
  add_ranks(list, config);
  add_device_and_output(list, config);
  add_watching(list, config);
  return list.take();
}

Settings settings_of(const App& app, Config config) {
  Settings settings;
  for (const Flag& flag : flags_of(app, config))
    settings.emplace_back(flag.names.front(), flag.get());
  return settings;
}

std::string name_in_messages(const std::string& flag, const Config& config) {
  const bool is_derived = flag == "batch-size" && config.global_batch_size;
  return "--" + flag + (is_derived ? " (from --global-batch-size)" : "");
}

std::string with_dashes(std::string name) {
  std::ranges::replace(name, '_', '-');
  return name;
}

}  // namespace lockstep::train
