#include <chrono>

#include <gmock/gmock.h>

#include "apps/job.h"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

TEST(GraphInApps, EachIsReplayedWithTheBitsOfEagerSteps) {
  Workspace workspace(12, 0);
  for (const auto& [app, flags] :
       {std::pair("/train_mnist", "-b 2 --fp16"),
        {"/train_cifar", "-b 2 -a resnet20 --precision bf16 --label-smoothing 0.1"},
        {"/wave", "--width 8"}}) {
    SCOPED_TRACE(app);
    const std::string program = STAND_IN_APPS + std::string(app);
    const std::string all = flags + std::string(" --max-steps 5 --no-validate");
    const Results eager = workspace.train(1, all + " --no-cuda-graph", program);

    const Results replayed{workspace / (std::string("replayed_") + (app + 1))};
    const Finished finished =
        run(workspace.command(all + " --save-dir " + replayed.folder.string(), program),
            {{"STAND_IN_REPORT", "1"}});
    EXPECT_THAT(finished.err, HasSubstr("graph_launches=3 "));
    EXPECT_THAT(finished.err, ::testing::Not(HasSubstr("warning")));
    EXPECT_TRUE(replayed.model() == eager.model());
  }
}

TEST(GraphInApps, ARankThatIsLostDuringReplaysIsNamed) {
  Workspace workspace(120, 0);
  // The first log line comes after the checks.
  const std::string flags = "--epochs 100000 -b 1 -p 6 --lr 0.001 --overwrite --no-validate";
  Job job(workspace, {flags, flags, flags}, STAND_IN_APPS "/train_mnist");
  job.wait_until_training();
  job[2].signal(SIGKILL);
  for (const int rank : {0, 1}) {
    const Finished survivor = job[rank].wait(std::chrono::seconds(20));
    EXPECT_EQ(survivor.status, 1);
    EXPECT_THAT(survivor.last_error_line(), HasSubstr("lost the connection to rank 2 (killed"));
    EXPECT_THAT(survivor.err, ::testing::Not(HasSubstr("warning")));
    if (rank == 0) {
      EXPECT_THAT(survivor.out, HasSubstr("replayed as a CUDA graph"));
    }
  }
}

}  // namespace
}  // namespace lockstep::testing
