// --precision auto and --device cuda:N, on stand-ins for GPUs with and without tf32.

#include <gmock/gmock.h>

#include "apps/job.h"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class AutoPrecision : public ::testing::Test {
 protected:
  /// `gpus` is a list of architectures.
  Results train(const std::string& gpus, const std::string& flags, int ranks = 1) {
    workspace.environment = {{"STAND_IN_ARCH", gpus}};
    return workspace.train(ranks, "-b 1 --epochs 1 " + flags, app);
  }

  std::string resume_of(const std::string& flags) {
    return " --resume " + train("900", "--max-steps 1 " + flags).folder.string();
  }

  void expect_refusal(const std::string& flags, const std::string& cause) {
    Job(workspace, {"-b 1 --epochs 1 " + flags}, app).expect_all_to_end(2, HasSubstr(cause));
  }

  static std::string precision_of(const Results& run) {
    return run.summary()["config"]["precision"];
  }

  const std::string app = STAND_IN_APPS "/train_mnist";
  Workspace workspace{4, 2};
};

TEST_F(AutoPrecision, IsTf32WhereTheGpuHasIt) {
  const Results chosen = train("900", "");
  EXPECT_THAT(chosen.out, HasSubstr("note: --precision auto chose tf32"));
  EXPECT_EQ(precision_of(chosen), "tf32");
  EXPECT_THAT(chosen.details()["command"].get<std::string>(), HasSubstr("--precision tf32"));
  EXPECT_TRUE(chosen.model() == train("900", "--precision tf32").model());

  const Results strict = train("900", "--precision fp32");
  EXPECT_FALSE(chosen.model() == strict.model());
  EXPECT_THAT(strict.out, ::testing::Not(HasSubstr("--precision auto")));
  EXPECT_THAT(strict.details()["command"].get<std::string>(), HasSubstr("--precision fp32"));
}

TEST_F(AutoPrecision, IsFp32OnAllRanksIfOneLacksTf32) {
  const Results mixed = train("900,750", "", 2);
  EXPECT_THAT(mixed.out, HasSubstr("auto chose fp32: on rank 1 the Stand-in sm_75 has compute"));
  EXPECT_EQ(precision_of(mixed), "fp32");
  EXPECT_TRUE(mixed.model() == train("900,750", "--precision fp32", 2).model());

  Job(workspace, {"-b 1 --epochs 1 --precision fp32", "-b 1 --epochs 1"}, app)
      .expect_all_to_end(0, "");
  workspace.environment = {};
  Job(workspace, {"--precision fp32", ""}, app)
      .expect_all_to_end(2, HasSubstr("--precision: it is fp32 on rank 0, but tf32 on rank 1"));
}

TEST_F(AutoPrecision, IsOneChoiceForTheProcessesOfAllGpus) {
  workspace.environment = {{"STAND_IN_GPUS", "2"}, {"STAND_IN_ARCH", "750,900"}};
  Job(workspace, {"--multiprocessing-distributed --epochs 1 -b 2"}, app).expect_all_to_end(0, "");
  EXPECT_EQ(precision_of(Results{workspace / "run"}), "fp32");
}

TEST_F(AutoPrecision, KeepsWhatTheCheckpointRecords) {
  for (const std::string flags : {"--precision auto", "--precision fp32", "--precision bf16"}) {
    const Results unbroken = train("900", flags);
    const std::string resume = resume_of(flags);
    const Results resumed = train("900", resume);
    EXPECT_TRUE(resumed.model() == unbroken.model()) << flags;
    EXPECT_THAT(resumed.out, HasSubstr("chose " + precision_of(unbroken) + ": the checkpoint's"));
    EXPECT_EQ(precision_of(train("900", "--evaluate" + resume)), precision_of(unbroken));
  }
  EXPECT_EQ(precision_of(train("900", resume_of("--device cpu"))), "fp32");
}

TEST_F(AutoPrecision, GoesOnInFp32WhereTf32IsLacking) {
  const std::string resume = resume_of("");
  for (const std::string device : {"--device cpu", "--device cuda"}) {
    const Results resumed = train("750", device + resume);
    EXPECT_THAT(resumed.out, HasSubstr("auto chose fp32, though the checkpoint's run has tf32"));
    EXPECT_EQ(precision_of(resumed), "fp32");
  }
}

TEST_F(AutoPrecision, MakesNoOtherChangeOnResume) {
  expect_refusal("--precision fp32" + resume_of(""), "--precision was tf32, but is now fp32");
  const std::string resume = resume_of("--precision bf16");
  expect_refusal("--device cpu" + resume, "--precision was bf16, but the CPU computes in fp32");
  EXPECT_EQ(precision_of(train("900", "--device cpu --evaluate" + resume)), "fp32");
}

TEST(NumberedGpu, IsTheOneThatComputes) {
  const std::string app = STAND_IN_APPS "/train_mnist";
  Workspace workspace(2, 0);
  const Results run = workspace.train(1, "--max-steps 1 --device cuda:2", app);
  EXPECT_THAT(run.out, HasSubstr("(local rank 0): cuda:2"));
  EXPECT_EQ(run.summary()["config"]["device"], "cuda");
  EXPECT_EQ(run.summary()["config"]["gpu"], 2);
  Job(workspace, {"--device cuda:9"}, app)
      .expect_all_to_end(2, AllOf(HasSubstr("there is no GPU 9"), HasSubstr("sees 4")));
}

}  // namespace
}  // namespace lockstep::testing
