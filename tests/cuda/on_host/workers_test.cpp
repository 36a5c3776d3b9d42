#include "loop/workers.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include "lockstep/data/image_folder.h"
#include "lockstep/nn/loss.h"
#include "lockstep/tensor/cpu.h"
#include "lockstep/train/run.h"

#include "apps/workspace.h"
#include "cuda/portable/helpers.h"

namespace lockstep::testing {
namespace {

constexpr size_t gibibyte = size_t{1} << 30;

/// Its pictures lie in `root`, which must outlive it.
train::Task task_on_folders(const TempFolder& root, int64_t side) {
  for (int i = 0; i < 8; ++i) {
    const std::filesystem::path folder = root / fmt::format("pictures/{}", i % 2);
    std::filesystem::create_directories(folder);
    std::ofstream(folder / fmt::format("{}.ppm", i))
        << "P6 2 1 255\nabc" << std::string(3, static_cast<char>('A' + 7 * i));
  }
  return {.name = "folders",
          .data =
              [&root, side] {
                return train::Data{.train = data::ImageFolder(root / "pictures"),
                                   .train_transform = data::random_resized_crop(side)};
              },
          .model = [] { return small_network(Device::cpu()); },
          .loss =
              [](nn::Module& model, const data::Batch& batch) {
                return nn::cross_entropy(model(batch.images), batch.labels,
                                         {.reduction = nn::Reduction::none});
              }};
}

int64_t workers_of(const train::Task& task, train::LoadingBudget budget) {
  train::Setup setup{.options = task.defaults};
  train::with_workers_for_gpu(task, budget).data(setup);
  return setup.options.workers;
}

TEST(GpuWorkers, FollowTheCoresWithinBounds) {
  const TempFolder root;
  train::Task task = task_on_folders(root, 224);
  std::ofstream(root / "pictures/0/0.ppm") << "torn";
  task.defaults = {.workers = 4, .batch_size = 256};
  EXPECT_EQ(workers_of(task, {12, 80 * gibibyte}), 12);
  EXPECT_EQ(workers_of(task, {2, 80 * gibibyte}), 4);
  EXPECT_EQ(workers_of(task, {96, 80 * gibibyte}), 16);
  // Two batches are 73.5 MiB.
  EXPECT_EQ(workers_of(task, {96, 16 * gibibyte}), 6);
  task.defaults.batch_size = 1024;
  EXPECT_EQ(workers_of(task, {96, 80 * gibibyte}), 6);
}

TEST(GpuWorkers, StayIfATaskMayNeedThatNumber) {
  const TempFolder root;
  const train::LoadingBudget ample{8, 80 * gibibyte};
  train::Task task = task_on_folders(root, 8);
  EXPECT_EQ(workers_of(task, ample), 8);
  task.defaults.workers = 0;
  EXPECT_EQ(workers_of(task, ample), 0);

  task.data = [] {
    return train::Data{.train = data::TensorDataset(Tensor::ones({2, 3}), Tensor::arange(2))};
  };
  task.defaults.workers = 1;
  EXPECT_EQ(workers_of(task, ample), 1);
  task.defaults.workers = 2;
  EXPECT_EQ(workers_of(task, ample), 8);
}

/// Exits with 0 if the runs went well, and prints what they showed.
[[noreturn]] void compare_workers_of_runs() {
  dup2(STDERR_FILENO, STDOUT_FILENO);  // Their logs are then shown only if the test fails.
  {
    const TempFolder root;
    const train::Task task = task_on_folders(root, 8);
    const auto run = [&](const std::string& name, Arguments words) {
      words.insert(words.begin(), {"folders", "--epochs=1", "-b2", "--save-dir", root / name});
      std::vector<char*> argv;
      for (std::string& word : words) argv.push_back(word.data());
      if (train::run(task, static_cast<int>(argv.size()), argv.data()) != 0) std::_Exit(1);
      return Results{root / name};
    };
    const auto workers = [](const Results& results) {
      return results.details()["config"]["workers"].get<int>();
    };
    const Results unset = run("unset", {});
    const Results given = run("given", {"--workers=1"});
    const int on_cpu = workers(run("cpu", {"--device=cpu"}));
    run("resumed", {"--workers=1", "--max-steps=1"});
    const Results resumed = run("resumed", {"--resume=auto"});
    fmt::print(stderr, "unset {}, given {}, cpu {}, same bits {} {};", workers(unset),
               workers(given), on_cpu, unset.model() == given.model(),
               resumed.model() == given.model());
  }
  std::_Exit(0);
}

TEST(GpuWorkers, RiseOnlyOnAGpuWithoutTheFlagAndChangeNoBit) {
  // train::run() takes over the process's signals.
  ::testing::GTEST_FLAG(death_test_style) = "threadsafe";
  EXPECT_EXIT(compare_workers_of_runs(), ::testing::ExitedWithCode(0),
              fmt::format("unset {}, given 1, cpu 1, same bits true true;",
                          std::min(cpu::available_cores(), 16)));
}

}  // namespace
}  // namespace lockstep::testing
