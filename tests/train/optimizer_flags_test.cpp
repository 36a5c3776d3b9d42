#include <gmock/gmock.h>

#include "lockstep/autograd/ops.h"
#include "lockstep/nn/embedding.h"
#include "lockstep/nn/layers.h"
#include "lockstep/nn/normalization.h"
#include "lockstep/tensor/safetensors.h"

#include "train/toy_task.h"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// The rate of each epoch's last step, of 13.
std::vector<float> rates_by_epoch(const std::string& flags) {
  struct RateRecorder : train::Callback {
    void on_epoch_end(train::Context& /*run*/, const train::Log& log,
                      const std::optional<train::Scores>& /*scores*/) override {
      rates.push_back(static_cast<float>(log.lr));
    }
    std::vector<float> rates;
  };
  const auto recorder = std::make_shared<RateRecorder>();
  const TempFolder folder;
  const auto add = [&](train::Task& task, int, std::atomic<int>&) {
    task.callbacks.emplace_back(recorder);
  };
  EXPECT_EQ(run_toy(folder / "a", 1, "--lr 0.04 --epochs 4 " + flags, add).error, "");
  return recorder->rates;
}

TEST(ScheduleFlags, GiveTheRatesOfTheirFormulas) {
  EXPECT_THAT(rates_by_epoch("--milestones 3 1 --lr-gamma 0.5"),
              ElementsAre(0.04F, 0.02F, 0.02F, 0.01F));
  EXPECT_THAT(rates_by_epoch("--lr-schedule step --milestones 2,2"),
              ElementsAre(0.04F, 0.04F, 4e-4F, 4e-4F));
  EXPECT_THAT(rates_by_epoch("--lr-schedule linear"),
              ElementsAre(0.04 * 40 / 52, 0.04 * 27 / 52, 0.04 * 14 / 52, 0.04 / 52));
}

TEST(ScheduleFlags, MilestonesAreAListOnTheCommandLineAndInTheFile) {
  const TempFolder folder;
  write_file(folder / "c.toml", "milestones = [60, 30]\nlr_gamma = 0.2\n");
  const std::string config = "--config " + (folder / "c.toml").string();
  for (const std::string& flags : {config + " d",
                                   {"--milestones 30 60 d"},
                                   {"--milestones=30,60 d"},
                                   {"--milestones=30 60 d"},
                                   {"d --milestones 30, 60"}}) {
    const train::Options options = options_from(toy_task(), flags);
    EXPECT_EQ(options.get<std::string>("milestones"), "30,60") << flags;
    EXPECT_EQ(options.lr_schedule, "step");
    EXPECT_EQ(options.data, "d");
  }
  EXPECT_FALSE(options_from(toy_task(), config + " --lr-schedule linear").is_set("milestones"));
  write_file(folder / "c.toml", "lr_schedule = \"cosine\"\n");
  EXPECT_EQ(options_from(toy_task(), config + " --milestones 2").lr_schedule, "step");
}

TEST(ScheduleFlags, WhatTheRunGivesNothingToActOnIsNoted) {
  const TempFolder folder;
  EXPECT_THAT(run_toy(folder / "a", 1, "--milestones 3 --norm-weight-decay 0 --max-steps 0").out,
              ::testing::AllOf(HasSubstr("ends before the last of its --milestones"),
                               HasSubstr("toy has no norm for --norm-weight-decay")));
}

TEST(ScheduleFlags, ThoseThatWouldDoNothingAreRefused) {
  for (const auto& [flags, cause] : std::map<std::string, std::string>{
           {"--lr-gamma 0.5", "--lr-gamma belongs to --lr-schedule step, not to cosine"},
           {"--milestones 3 --lr-schedule linear", "--milestones belongs to --lr-schedule step"},
           {"--milestones 3 1.5",
            "--milestones: expected a whole number from 1 to 10^9, but got \"1.5\""},
           {"--milestones 3,,4", "--milestones: expected a whole number"}}) {
    const auto parse = [text = flags] { options_from(toy_task(), text); };
    EXPECT_THAT(parse, ::testing::ThrowsMessage<InputError>(HasSubstr(cause)));
  }
}

/// The weights of a model with every kind of layer, after a step. It is the same with any flags,
/// but for `gradient`, by which the loss is multiplied.
StateDict weights_after(const std::string& flags, double gradient) {
  const auto change = [&](train::Task& task, int, std::atomic<int>&) {
    task.model = [](Rng& rng) {
      nn::Sequential model;
      model.append("embedding", nn::Embedding({4, 6}, rng));
      model.append("flatten", nn::Flatten());
      model.append("hidden", nn::Linear({.in = 6, .out = 4}, rng));
      model.append("batch", nn::BatchNorm2d({.channels = 4}));
      model.append("group", nn::GroupNorm({2, 4}));
      model.append("layer", nn::LayerNorm({4}));
      model.append("head", nn::Linear({.in = 4, .out = 1}, rng));
      for (const Variable& parameter : model.parameters()) parameter.value() += 0.25;
      return model;
    };
    task.loss = [gradient](nn::Module& model, const data::Batch& batch) {
      return pow(model(batch.at("token")).squeeze(1) - batch.at("y"), 2) * gradient;
    };
  };
  const TempFolder folder;
  const FinishedRun run = run_toy(folder / "a", 1, "--max-steps 1 -b 16 " + flags, change);
  EXPECT_EQ(run.error, "");
  StateDict weights = load_safetensors(run.folder / "model.safetensors").tensors;
  std::erase_if(weights, [](const auto& entry) {
    return !entry.first.ends_with("weight") && !entry.first.ends_with("bias");
  });
  return weights;
}

TEST(WeightDecayFlags, ThatOfBiasesWinsOverThatOfNormsOverTheGeneralOne) {
  const std::string sgd = "--optimizer sgd --lr 1 ";
  const StateDict before = weights_after(sgd, 0);
  const StateDict both =
      weights_after(sgd + "--wd 0.1 --norm-weight-decay 0.2 --bias-weight-decay 0.3", 0);
  const StateDict norms = weights_after(sgd + "--wd 0.1 --norm-weight-decay 0", 0);
  for (const auto& [name, start] : before) {
    const bool is_norm =
        name.starts_with("batch") || name.starts_with("group") || name.starts_with("layer");
    const double of_layer = is_norm ? 0.2 : 0.1;
    const double decay = name.ends_with("bias") ? 0.3 : of_layer;
    EXPECT_LT(max(abs(both.at(name) - start * (1 - decay))).item(), 1e-6) << name;
    EXPECT_LT(max(abs(norms.at(name) - start * (is_norm ? 1 : 0.9))).item(), 1e-6) << name;
  }
}

TEST(MuonFlag, LeavesVectorsEmbeddingsAndTheLastLayerToSgd) {
  const StateDict muon = weights_after("--optimizer muon", 1);
  for (const auto& [name, sgd] : weights_after("--optimizer sgd --lr 0.02 --nesterov", 1))
    EXPECT_EQ(muon.at(name).to_vector() != sgd.to_vector(), name == "hidden.weight") << name;
}

TEST(MuonFlag, TheCommandThatRepeatsARunKeepsItsMomentum) {
  const TempFolder folder;
  EXPECT_EQ(run_toy(folder / "a", 1, "--optimizer muon --nesterov=false --max-steps 1")
                .json("details.json")["command"],
            "toy --optimizer muon --lr 0.02 --nesterov=false --max-steps 1");
}

TEST(Recipes, AreDefaultsThatTheFileAndTheFlagsOverride) {
  const auto add = [](train::Task& task, int, std::atomic<int>&) {
    task.recipes = {{"long", task.defaults}};
    task.recipes[0].defaults.epochs = 7;
    task.recipes[0].defaults.lr = 0.01;
    task.recipes[0].defaults.drop_last = true;
  };
  const TempFolder folder;
  write_file(folder / "c.toml", "recipe = \"long\"\nepochs = 2\n");
  const std::string config = "--config " + (folder / "c.toml").string();
  const FinishedRun run = run_toy(folder / "a", 1, config + " --drop-last=false", add);
  EXPECT_EQ(run.json("summary.json")["config"]["lr"], 0.01);
  EXPECT_EQ(run.json("details.json")["command"], "toy --recipe long --drop-last=false --epochs 2");
  EXPECT_EQ(
      run_toy(folder / "b", 1, config + " --recipe none", add).json("summary.json")["config"]["lr"],
      0.05);
  EXPECT_THAT(run_toy(folder / "c", 1, "--recipe short", add).error,
              HasSubstr("--recipe: expected one of none, long"));
  EXPECT_THAT(run_toy(folder / "c", 1, "--recipe long").error, HasSubstr("unknown flag --recipe"));
}

}  // namespace
}  // namespace lockstep::testing
