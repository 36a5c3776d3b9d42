#include <cmath>
#include <numbers>
#include <set>

#include <gmock/gmock.h>

#include "apps/workspace.h"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

TEST(Training, LearnsOnTwoAndThreeRanksAndSaysHow) {
  Workspace workspace(601);
  for (const int ranks : {2, 3}) {
    const Results run = workspace.train(ranks, "--global-batch-size 24 --epochs 3 --lr 0.02 -p 10");
    const nlohmann::json summary = run.summary();
    EXPECT_EQ(summary["world_size"], ranks);
    EXPECT_EQ(summary["steps"], 78);
    EXPECT_EQ(summary["validation"]["samples"], 50);
    EXPECT_EQ(summary["validation"]["correct_top1"], 50);
    EXPECT_LT(summary["train"]["loss"], 0.1);
    EXPECT_EQ(run.lines_of("metrics.jsonl").size(), 7U + 3U);
    EXPECT_THAT(run.out, AllOf(HasSubstr(ranks == 2 ? "301 samples (1 repeated" : "201 samples (2"),
                               HasSubstr("26 steps per epoch"), HasSubstr("global batch 24"),
                               HasSubstr("step 70/78"), Not(HasSubstr("\r"))));
  }
}

TEST(Training, TheSummaryHasTheHashOfTheModelFile) {
  Workspace workspace;
  const Results results = workspace.train(1, "--epochs 1");
  EXPECT_THAT(run({"sha256sum", results.folder / "model.safetensors"}).out,
              StartsWith(results.summary()["weights_sha256"].get<std::string>() + " "));
}

TEST(Training, ThreadsWorkersAndSyncChangeNoBit) {
  Workspace workspace;
  const std::string flags = "-a resnet20 -b 4 --epochs 1 --no-validate ";
  const std::string expected = workspace.train(3, flags, "train_cifar").model();
  for (const char* variant :
       {"--sync naive -j 0", "--sync bucketed --threads 2 -j 3", "--bucket-mb 0.05"}) {
    EXPECT_TRUE(workspace.train(3, flags + variant, "train_cifar").model() == expected) << variant;
  }
  for (const char* variant : {"--no-augment", "--sync-bn"}) {
    EXPECT_FALSE(workspace.train(3, flags + variant, "train_cifar").model() == expected) << variant;
  }
}

TEST(Training, RanksAndAccumulationAmountToOneLargeBatch) {
  Workspace workspace;  // 96 samples: two steps of 36, and a short one of 24.
  const Results start = workspace.train(1, "--max-steps 0");
  const Results whole = workspace.train(1, "--epochs 1 -b 36");
  const double moved = distance(whole, start);
  EXPECT_LT(distance(workspace.train(3, "--epochs 1 -b 12"), whole), 1e-3 * moved);
  EXPECT_LT(distance(workspace.train(2, "--epochs 1 -b 9 --accumulate 2"), whole), 1e-3 * moved);
}

TEST(Training, EachSettingActsOnTheWeights) {
  Workspace workspace;
  std::set<std::string> hashes;
  for (const char* flag : {"", "--seed 1", "--lr 0.01", "--momentum 0.5", "--nesterov", "--wd 0.1",
                           "--optimizer adam --wd 0.1", "--optimizer adamw --wd 0.1", "--drop-last",
                           "--lr-schedule constant", "--warmup-epochs 1", "--label-smoothing 0.1",
                           "--clip-grad-norm 0.01", "--max-steps 2", "--accumulate 2"}) {
    const Results run = workspace.train(1, std::string("--epochs 1 -b 40 --no-validate ") + flag);
    EXPECT_TRUE(hashes.insert(run.summary()["weights_sha256"].get<std::string>()).second) << flag;
  }
}

TEST(Training, MaxStepsStopsEarlyWithoutChangingTheSchedule) {
  Workspace workspace;
  const Results run = workspace.train(1, "-b 24 --epochs 5 --max-steps 6 -p 6 --lr 0.01");
  const auto lines = run.lines_of("metrics.jsonl");
  ASSERT_EQ(lines.size(), 3U);
  EXPECT_NEAR(lines[1]["lr"].get<double>(), 0.01 * (1 + std::cos(std::numbers::pi * 5 / 20)) / 2,
              1e-12);
  EXPECT_EQ(lines[2]["validation"]["samples"], 50);
  EXPECT_EQ(run.summary()["steps"], 6);
}

TEST(Training, TheStepScheduleDropsAfterThirtyEpochs) {
  Workspace workspace(4);
  const auto lines =
      workspace.train(1, "--epochs 31 --lr-schedule step --lr 0.01 -p 1 --no-validate")
          .lines_of("metrics.jsonl");
  ASSERT_EQ(lines.size(), 62U);
  EXPECT_DOUBLE_EQ(lines[58]["lr"].get<double>(), 0.01);
  EXPECT_DOUBLE_EQ(lines[60]["lr"].get<double>(), 0.001);
}

TEST(Training, DivergenceIsAFailureAndSavesNoModel) {
  const Workspace workspace;
  const Finished finished = run(workspace.command("--lr 1e9 -b 8"));
  EXPECT_EQ(finished.status, 1);
  EXPECT_THAT(finished.last_error_line(), HasSubstr("not finite"));
  EXPECT_FALSE(std::filesystem::exists(workspace / "run/model.safetensors"));
}

TEST(Training, AnEarlierRunIsKeptUnlessOverwriteIsGiven) {
  Workspace workspace;
  const Results first = workspace.train(1, "--epochs 1");
  const std::string model = first.model();
  const std::string again = "--epochs 1 --seed 1 --save-dir " + first.folder.string();
  EXPECT_THAT(workspace.refusal(again), HasSubstr("--overwrite"));
  EXPECT_TRUE(first.model() == model);
  EXPECT_EQ(first.lines_of("metrics.jsonl").size(), 1U);
  EXPECT_EQ(run(workspace.command(again + " --overwrite")).status, 0);
  EXPECT_FALSE(first.model() == model);
}

TEST(Training, NeedsTrainingSamplesButNoValidationOnes) {
  EXPECT_THAT(Workspace(0).refusal(""), HasSubstr("has no samples"));
  Workspace workspace(8, 0);
  const Results run = workspace.train(2, "--epochs 1");
  EXPECT_EQ(run.summary()["validation"]["samples"], 0);
  EXPECT_THAT(run.out, Not(HasSubstr("nan")));
}

TEST(Training, OutlivesTheReaderOfItsOutput) {
  const Workspace workspace;
  Arguments arguments = workspace.command("-b 2 -p 1 --lr 0.001");
  arguments.insert(arguments.begin(), {"sh", "-c", R"("$@" | true)", "sh"});
  run(arguments);
  EXPECT_TRUE(std::filesystem::exists(workspace / "run/summary.json"));
}

TEST(Evaluation, IsTheSameOnAnyNumberOfRanks) {
  for (const int samples : {50, 2}) {
    Workspace workspace(96, samples);
    const Results trained = workspace.train(2, "--epochs 2 -b 8 --val-batch-size 8");
    const std::string flags =
        "-e --val-batch-size 8 --init-from " + (trained.folder / "model.safetensors").string();
    const Results alone = workspace.train(1, flags);
    EXPECT_EQ(alone.summary()["validation"], trained.summary()["validation"]);
    EXPECT_EQ(alone.summary()["validation"]["samples"], samples);
    EXPECT_EQ(alone.lines_of("predictions.jsonl").at(samples - 1)["index"], samples - 1);

    for (const int ranks : {2, 3, 7}) {
      const Results spread = workspace.train(ranks, flags);
      EXPECT_EQ(spread.summary()["validation"], alone.summary()["validation"]);
      EXPECT_EQ(spread.lines_of("predictions.jsonl"), alone.lines_of("predictions.jsonl"));
    }
  }
}

}  // namespace
}  // namespace lockstep::testing
