#include <csignal>

#include <gmock/gmock.h>

#include "lockstep/autograd/ops.h"
#include "lockstep/nn/layers.h"
#include "lockstep/tensor/ops.h"

#include "train/toy_task.h"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

/// Gives the toy task batch norm, whose buffers differ between the ranks, and a frozen layer.
void use_batch_norm(train::Task& task, int /*rank*/, std::atomic<int>& /*interrupt*/) {
  task.model = [](Rng& rng) {
    nn::Sequential model;
    model.append("frozen", nn::Conv2d({.in = 3, .out = 4, .kernel = 1}, rng));
    for (Variable& parameter : model.parameters()) parameter.set_requires_grad(false);
    model.state_dict().at("frozen.bias").fill(-0.0);
    model.append("norm", nn::BatchNorm2d({.channels = 4}));
    model.append("head", nn::Conv2d({.in = 4, .out = 1, .kernel = 1}, rng));
    return model;
  };
  task.loss = [](nn::Module& model, const data::Batch& batch) {
    const Variable output = model(batch.at("x").reshape({-1, 3, 1, 1}));
    return pow(output.reshape({-1}) - batch.at("y"), 2);
  };
  task.defaults.drop_last = true;
}

StateDict part_of_checkpoint(const FinishedRun& run, const std::string& prefix) {
  StateDict part;
  for (auto& [name, tensor] : load_safetensors(run.folder / "checkpoint.safetensors").tensors) {
    if (name.starts_with(prefix)) part[name.substr(prefix.size())] = tensor;
  }
  return part;
}

/// Averages by the formula, in float64, and remembers what the model is at other times.
struct AverageByHand : train::Callback {
  void add(train::Context& run, double decay) {
    for (const auto& [name, tensor] : run.model().state_dict()) {
      const double kept = is_floating(tensor.dtype()) ? decay : 0;
      const std::vector<float> now = tensor.to_vector();
      std::vector<double>& mean = average[name];
      mean.resize(now.size());
      for (size_t i = 0; i < now.size(); ++i) mean[i] = kept * mean[i] + (1 - kept) * now[i];
    }
  }

  void on_start(train::Context& run) override {
    run.model().state_dict().at("head.bias").fill(3);
    add(run, 0);
  }
  void on_step_end(train::Context& run) override {
    add(run, 0.8);
    if (run.steps_done() == run.plan().last_step) run.save_weights("in_step.safetensors");
  }
  void on_validation_end(train::Context& run, const train::Scores& /*scores*/) override {
    validated = encode_safetensors({run.model().state_dict()});
  }
  void on_end(train::Context& run, const train::Result& /*result*/) override {
    at_end = encode_safetensors({run.model().state_dict()});
  }

  std::map<std::string, std::vector<double>> average;
  std::string validated;
  std::string at_end;
};

TEST(ModelEmaInTrainer, SavesAndValidatesTheAverageAndTrainsTheRawWeights) {
  const TempFolder folder;
  const std::string flags = "--virtual-ranks 3";
  const std::array by_hand = {std::make_shared<AverageByHand>(), std::make_shared<AverageByHand>()};
  const auto change = [&](train::Task& task, int rank, std::atomic<int>& interrupt) {
    use_batch_norm(task, rank, interrupt);
    task.callbacks = {by_hand.at(rank)};
  };
  const FinishedRun plain = run_toy(folder / "plain", 2, flags, change);
  const FinishedRun run =
      run_toy(folder / "ema", 2, flags + " --model-ema --model-ema-decay 0.8", change);
  ASSERT_EQ(run.error, "");

  const StateDict saved = load_safetensors(run.folder / "model.safetensors").tensors;
  for (const auto& [name, expected] : by_hand[0]->average) {
    const std::vector<float> found = saved.at(name).to_vector();
    for (size_t i = 0; i < found.size(); ++i) EXPECT_NEAR(found[i], expected[i], 1e-5) << name;
  }
  for (const auto& seen : by_hand) {
    EXPECT_TRUE(seen->validated == encode_safetensors({saved}));
    EXPECT_TRUE(seen->at_end == seen->validated);
  }
  EXPECT_TRUE(run.bytes("in_step.safetensors") == run.bytes("model.safetensors"));

  const StateDict raw = part_of_checkpoint(plain, "model.");
  EXPECT_TRUE(encode_safetensors({part_of_checkpoint(run, "raw_model.")}) ==
              encode_safetensors({raw}));
  EXPECT_EQ(saved.at("frozen.weight").to_vector(), raw.at("frozen.weight").to_vector());
  EXPECT_TRUE(part_of_checkpoint(plain, "raw_model.").empty());
}

struct InterruptAtStep : train::Callback {
  InterruptAtStep(int64_t when, std::atomic<int>& flag) : step(when), interrupt(flag) {}
  void on_step_end(train::Context& run) override {
    if (run.steps_done() == step) interrupt = SIGTERM;
  }

  int64_t step;
  std::atomic<int>& interrupt;
};

TEST(ModelEmaInTrainer, ResumesExactlyOnAnyWorldSize) {
  const TempFolder folder;
  const std::string flags = "--model-ema --model-ema-decay 0.8 --virtual-ranks 3 ";
  const FinishedRun whole = run_toy(folder / "whole", 1, flags, use_batch_norm);
  const FinishedRun stopped =
      run_toy(folder / "parts", 3, flags, [](train::Task& task, int rank, auto& interrupt) {
        use_batch_norm(task, rank, interrupt);
        if (rank == 1) task.callbacks = {InterruptAtStep(1, interrupt)};
      });
  ASSERT_TRUE(stopped.result.interrupt);
  FinishedRun run;
  for (const auto& [ranks, more] :
       {std::pair(2, "--max-steps 6 --shard-optimizer"), {1, "--max-steps 8"}, {3, ""}, {2, ""}}) {
    run = run_toy(folder / "parts", ranks, flags + "--resume auto " + more, use_batch_norm);
    ASSERT_EQ(run.error, "");
  }
  EXPECT_FALSE(run.result.has_trained);
  EXPECT_TRUE(run.bytes("model.safetensors") == whole.bytes("model.safetensors"));
  EXPECT_EQ(run.json("summary.json")["validation"], whole.json("summary.json")["validation"]);
  EXPECT_TRUE(encode_safetensors({part_of_checkpoint(run, "")}) ==
              encode_safetensors({part_of_checkpoint(whole, "")}));
}

TEST(ModelEmaInTrainer, NotesARunThatIsTooShortForItsDecay) {
  const TempFolder folder;
  EXPECT_THAT(run_toy(folder / "a", 1, "--model-ema --model-ema-decay 0.9 --max-steps 2").out,
              HasSubstr("note: after 2 steps, the initial weights are still 81% of the average"));
  EXPECT_THAT(run_toy(folder / "b", 1, "--model-ema --model-ema-decay 0.1 --max-steps 2").out,
              Not(HasSubstr("initial weights")));
}

/// A final validation whose loss is each sample's target. `on_batch` sees each batch.
void add_final_validation(train::Task& task, const std::function<void()>& on_batch = [] {}) {
  task.flags.push_back({"targets", false, "Score the targets"});
  task.final_validations.push_back(
      {"targets", [on_batch](nn::Module& model, const data::Batch& batch) {
         EXPECT_FALSE(model.is_training());
         on_batch();
         return StateDict{{"loss", batch.at("y")}};
       }});
}

TEST(FinalValidation, RunsOnceHoweverTheRunEnds) {
  for (const char* flags : {"", "--max-steps 3", "--evaluate", "--lr 0 --patience 1"}) {
    const TempFolder folder;
    std::atomic<int> batches = 0;
    const FinishedRun run = run_toy(
        folder / "a", 2, flags + std::string(" --targets"),
        [&](train::Task& task, int, auto&) { add_final_validation(task, [&] { ++batches; }); });
    EXPECT_EQ(batches, 5) << flags;
    const nlohmann::json summary = run.json("summary.json");
    EXPECT_EQ(summary.at("validation_targets").at("samples"), 23);
    EXPECT_EQ(summary.at("validation_targets").at("loss"),
              run.result.final_validations.at("targets").means.at("loss"));
    EXPECT_NE(summary.at("validation_targets"), summary.at("validation"));
  }
}

TEST(FinalValidation, StopsForASignalAndIsMadeUpByAResume) {
  const TempFolder folder;
  const std::string flags = "--targets --resume auto";
  const FinishedRun stopped =
      run_toy(folder / "a", 2, flags, [](train::Task& task, int rank, std::atomic<int>& interrupt) {
        add_final_validation(task, [rank, &interrupt] { interrupt = rank == 1 ? SIGTERM : 0; });
      });
  EXPECT_TRUE(stopped.result.interrupt);
  EXPECT_FALSE(exists(stopped.folder / "summary.json"));
  const FinishedRun rest = run_toy(
      folder / "a", 1, flags, [](train::Task& task, int, auto&) { add_final_validation(task); });
  EXPECT_FALSE(rest.result.has_trained);
  EXPECT_EQ(rest.json("summary.json").at("validation_targets").at("samples"), 23);
}

}  // namespace
}  // namespace lockstep::testing
