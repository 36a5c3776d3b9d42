// Prints the launches of one warm training step on the stand-in, and the bytes that they move.

#include <algorithm>
#include <cstdio>

#include "lockstep/internal/check.h"
#include "lockstep/train/trainer.h"

#include "kernel_names.h"
#include "stand_in/control.h"
#include "support/temp_folder.h"
#include "tensor_sizes.h"
#include "vision/classification.h"

namespace lockstep::testing {
namespace {

constexpr int64_t warm_up_steps = 3;

struct CountedLaunch {
  std::string kind;
  const void* kernel;
  int64_t bytes;
};

/// Breaks the run off: nothing is computed, so the trainer would find that the loss is NaN.
struct StepIsCounted {};

class StepCounter final : public train::Callback {
 public:
  void on_setup(train::Context& run) override {
    if (run.group().device() == Device::cpu() || run.group().size() > 1)
      internal::reject("launches are counted on one rank, with --device cuda");
  }

  void on_step_start(train::Context& /*run*/) override {
    if (steps_++ < warm_up_steps) return;
    stand_in::observe_launches([this](const stand_in::Launch& launch) {
      const int64_t bytes = launch.kernel ? tensor_bytes_in(launch.arguments) : launch.bytes;
      launches.push_back({launch.kind, launch.kernel, bytes});
    });
  }

  void on_step_end(train::Context& /*run*/) override {
    if (stand_in::counters().captured_operations > 0)
      internal::reject("a graph hides its launches, so add --no-cuda-graph");
    if (steps_ <= warm_up_steps) return;
    stand_in::observe_launches(nullptr);
    throw StepIsCounted();
  }

  std::vector<CountedLaunch> launches;

 private:
  int64_t steps_ = 0;
};

struct Row {
  std::string name;
  int64_t launches = 0;
  int64_t bytes = 0;
};

/// The most bytes first, and then the total.
std::vector<Row> rows_of(const std::vector<CountedLaunch>& launches) {
  std::set<const void*> kernels;
  for (const CountedLaunch& launch : launches) {
    if (launch.kernel) kernels.insert(launch.kernel);
  }
  const std::map<const void*, std::string> names = kernel_names(kernels);

  std::vector<Row> rows;
  Row total{"total"};
  for (const CountedLaunch& launch : launches) {
    const std::string& name = launch.kernel ? names.at(launch.kernel) : launch.kind;
    const auto found = std::ranges::find(rows, name, &Row::name);
    for (Row* row : {found == rows.end() ? &rows.emplace_back(Row{name}) : &*found, &total}) {
      ++row->launches;
      row->bytes += launch.bytes;
    }
  }
  std::ranges::sort(rows, [](const Row& a, const Row& b) {
    return a.bytes != b.bytes ? a.bytes > b.bytes : a.name < b.name;
  });
  rows.push_back(total);
  return rows;
}

train::Task task_to_count(bool is_imagenet, const std::string& save_dir) {
  train::Task task = is_imagenet ? vision::classification("imagenet", "resnet50")
                                 : vision::classification("cifar10", "resnet18");
  task.name = "count_launches";
  task.description =
      "Counts the launches and bytes of a training step. It takes the flags of train_cifar, or "
      "after the word imagenet those of train_imagenet";
  train::Options& options = task.defaults;
  options.data = save_dir;  // It is not read, but the default needs a HOME.
  options.save_dir = save_dir;
  options.device = "cuda";
  options.precision = "bf16";
  options.batch_size = 128;
  options.weight_decay = 5e-4;
  options.workers = 0;  // A worker would upload the batches of later steps.
  options.no_validate = true;
  options.extra["dummy"] = true;
  return task;
}

void count_launches(std::vector<std::string> arguments) {
  const stand_in::ScopedSettings scope([](stand_in::Settings& settings) {
    settings.skip_arithmetic = settings.skip_kernels = true;
    settings.memory_mb = 80 << 10;
  });
  const bool is_imagenet = !arguments.empty() && arguments.front() == "imagenet";
  if (is_imagenet) arguments.erase(arguments.begin());
  const TempFolder folder;
  train::Task task = task_to_count(is_imagenet, folder / "run");
  const auto counter = std::make_shared<StepCounter>();
  task.callbacks.emplace_back(counter);
  const std::optional<train::Options> options = train::parse_options(task, arguments);
  if (!options) return;
  if (options->evaluate || options->max_steps.value_or(warm_up_steps + 1) <= warm_up_steps ||
      options->print_freq <= warm_up_steps + 1) {
    internal::reject("the run must make {} steps without a log line, as the last is counted",
                     warm_up_steps + 1);
  }

  const auto group = train::init_process_group(*options);
  try {
    train::Trainer(task, *options, *group).run();
    internal::reject("the run ended before step {}, which is counted", warm_up_steps + 1);
  } catch (const StepIsCounted&) {
    fmt::print("\n{:>8} {:>12}  {}\n", "launches", "MB", "what");
    for (const Row& row : rows_of(counter->launches))
      fmt::print("{:8} {:12.3f}  {}\n", row.launches, static_cast<double>(row.bytes) / 1e6,
                 row.name);
  }
}

}  // namespace
}  // namespace lockstep::testing

int main(int argc, char** argv) {
  try {
    lockstep::testing::count_launches({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return dynamic_cast<const lockstep::InputError*>(&error) ? 2 : 1;
  }
}
