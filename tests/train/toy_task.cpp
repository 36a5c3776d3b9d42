#include "train/toy_task.h"

#include <iterator>
#include <sstream>

#include <gtest/gtest.h>

#include "lockstep/autograd/ops.h"
#include "lockstep/nn/layers.h"

#include "dist/ranks.h"

namespace lockstep::testing {
namespace {

data::TensorDictDataset toy_samples(int64_t count) {
  Rng rng(count);
  const Tensor x = randn({count, 3}, rng);
  const Tensor token = (rand({count, 1}, rng) * 4).to(DType::int64);
  return data::TensorDictDataset(
      {{"x", x}, {"token", token}, {"y", sum(x, {1}) + token.to(DType::float32).squeeze(1)}});
}

}  // namespace

train::Task toy_task() {
  return {
      .name = "toy",
      .data = [] { return train::Data{.train = toy_samples(50), .validation = toy_samples(23)}; },
      .model =
          [](Rng& rng) {
            nn::Sequential model;
            model.append("hidden", nn::Linear({.in = 4, .out = 8}, rng));
            model.append(nn::Dropout(0.1, rng));
            model.append("head", nn::Linear({.in = 8, .out = 1}, rng));
            return model;
          },
      .loss =
          [](nn::Module& model, const data::Batch& batch, Rng& rng) {
            const Tensor input = cat({batch.at("x"), batch.at("token").to(DType::float32)}, 1);
            const Tensor target = batch.at("y") + 0.01 * randn({batch.size()}, rng);
            return pow(model(input).squeeze(1) - target, 2);
          },
      .defaults = {.optimizer = "adam",
                   .lr = 0.05,
                   .epochs = 3,
                   .batch_size = 4,
                   .val_batch_size = 5,
                   .device = "cpu",
                   .print_freq = 2}};
}

train::Options options_from(const train::Task& task, const std::string& flags) {
  std::istringstream words(flags);
  using Words = std::istream_iterator<std::string>;
  return train::parse_options(task, {Words(words), Words()}).value_or(train::Options());
}

nlohmann::json FinishedRun::json(const std::string& file) const {
  return nlohmann::json::parse(bytes(file));
}

FinishedRun run_toy(const std::filesystem::path& folder, int ranks, const std::string& flags,
                    const TaskChange& change, const dist::InitOptions& init) {
  FinishedRun run{folder};
  ::testing::internal::CaptureStdout();
  ::testing::internal::CaptureStderr();
  const auto train_rank = [&](dist::ProcessGroup& group) {
    train::Task task = toy_task();
    std::atomic<int> interrupt = 0;
    if (change) change(task, group.rank(), interrupt);
    try {
      train::Trainer trainer(task, options_from(task, flags + " --save-dir " + folder.string()),
                             group);
      const train::Result result = trainer.run(interrupt);
      if (group.rank() == 0) run.result = result;
    } catch (const Error& error) {
      if (group.rank() == 0) run.error = error.what();
    }
  };
  on_ranks(ranks, train_rank, init);
  run.err = ::testing::internal::GetCapturedStderr();
  run.out = ::testing::internal::GetCapturedStdout();
  return run;
}

}  // namespace lockstep::testing
