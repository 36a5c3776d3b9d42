#include <gmock/gmock.h>

#include "lockstep/tensor/version.h"

#include "apps/job.h"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using ::testing::Not;

TEST(SameBits, FiveVirtualRanksOnAnyFewer) {
  Workspace workspace;
  const std::string flags = "-a resnet20 -b 3 --epochs 2 -p 1 --clip-grad-norm 1 ";
  const nlohmann::json expected = workspace.train(5, flags, "train_cifar").outcome();
  for (const auto& [ranks, variant] : {std::pair(1, "--threads 3 -j 0"),
                                       {2, "--sync naive --threads 2"},
                                       {3, "--bucket-mb 0.1 -j 3"},
                                       {4, "--sync bucketed"}}) {
    const Results run =
        workspace.train(ranks, flags + "--virtual-ranks 5 " + variant, "train_cifar");
    EXPECT_EQ(run.outcome(), expected) << ranks;
    EXPECT_EQ(run.summary()["virtual_ranks"], 5);
    EXPECT_THAT(run.out, HasSubstr("global batch 15 = 5 virtual ranks x 3"));
  }
}

TEST(SameBits, WithAccumulationAndAGlobalBatch) {
  Workspace workspace(100);
  const std::string flags = "--epochs 1 --global-batch-size 12 --accumulate 4 --optimizer adam ";
  EXPECT_EQ(workspace.train(2, flags + "--virtual-ranks 3").outcome(),
            workspace.train(3, flags).outcome());
}

TEST(SameBits, WhatCannotKeepThemIsRefusedByName) {
  const Workspace workspace;
  EXPECT_THAT(workspace.refusal("--virtual-ranks 2 --sync-bn"),
              AllOf(HasSubstr("--sync-bn"), HasSubstr("--virtual-ranks 2")));
  EXPECT_THAT(workspace.refusal("--virtual-ranks 2 --no-deterministic"),
              HasSubstr("--no-deterministic"));
  EXPECT_THAT(workspace.refusal("--virtual-ranks 3 --global-batch-size 8"),
              HasSubstr("among 3 virtual ranks"));
  Job(workspace, {"--virtual-ranks 1", "--virtual-ranks 1"})
      .expect_all_to_end(2, HasSubstr("--virtual-ranks 1 is too few for 2 ranks"));
}

TEST(SameBits, RanksWithOtherDataOfTheSameSizeAreNamed) {
  const Workspace workspace;
  const Workspace other;
  std::string labels = read_file(other / "data/train-labels-idx1-ubyte");
  labels.back() = 0;
  write_file(other / "data/train-labels-idx1-ubyte", labels);
  const Environment job = {{"WORLD_SIZE", "2"}, {"MASTER_PORT", std::to_string(free_port())}};
  Subprocess first(workspace.command("--rank 0"), job);
  Subprocess second(other.command("--rank 1"), job);
  for (const Finished& rank : {first.wait(), second.wait()}) {
    EXPECT_EQ(rank.status, 2);
    EXPECT_THAT(
        rank.last_error_line(),
        MatchesRegex(".*differ in the data: it is 96 training .* on rank 0, but 96 .* on rank 1"));
  }
}

TEST(SameBits, AnotherInstructionSetGetsNoNote) {
  Workspace workspace;
  const std::string flags = "--device cpu --epochs 1 ";
  const std::string ranks =
      "--world-size 2 --max-steps 1 --dist-url file://" + (workspace / "store").string();
  const Environment portable = {{"LOCKSTEP_CPU_ISA", "portable"}};
  Subprocess second(workspace.command(flags + ranks + " --rank 1"), portable);
  EXPECT_THAT(run(workspace.command(flags + ranks + " --rank 0")).out,
              AllOf(HasSubstr("the results are in"), Not(HasSubstr("other bits"))));
  EXPECT_EQ(second.wait().status, 0);
  EXPECT_THAT(run(workspace.command(flags + "--resume auto"), portable).out,
              AllOf(HasSubstr("resuming after step 1"), Not(HasSubstr("may differ"))));
}

TEST(SameBits, TheSummarySaysWhatTheyDependOn) {
  const nlohmann::json environment = Workspace().train(1, "--max-steps 1").summary()["environment"];
  for (const char* key : {"lockstep", "compiler", "libc", "processor", "instruction_set"}) {
    EXPECT_NE(environment.at(key), "") << key;
  }
  EXPECT_EQ(environment.at("arithmetic"), std::to_string(arithmetic_version()));
  EXPECT_THAT(environment["commit"].get<std::string>(),
              MatchesRegex("[0-9a-f]{40}(-dirty)?|unknown"));
  EXPECT_THAT(environment["data"]["train"]["sha256"].get<std::string>(),
              MatchesRegex("[0-9a-f]{64}"));
}

}  // namespace
}  // namespace lockstep::testing
