#include <chrono>

#include <gmock/gmock.h>

#include "apps/job.h"

namespace lockstep::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::HasSubstr;

TEST(Ranks, EveryWayOfMeetingGivesTheSameRun) {
  Workspace workspace;
  const std::string flags = "--epochs 1 -b 16 --overwrite";
  const std::string expected = workspace.train(2, flags).model();
  const Results results{workspace / "run", ""};

  // What concerns only a rank's own machine may differ.
  Job(workspace, {flags + " -p 1", flags + " -p 2 -j 0 --threads 2"}).expect_all_to_end(0, "");
  EXPECT_TRUE(results.model() == expected);

  const std::string by_file = flags + " --dist-url file://" + (workspace / "sync").string();
  std::filesystem::remove_all(results.folder);
  Job(workspace, {by_file, by_file}).expect_all_to_end(0, "");
  EXPECT_TRUE(results.model() == expected);

  for (const auto& [rank_name, size_name] :
       {std::pair("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        std::pair("SLURM_PROCID", "SLURM_NTASKS")}) {
    std::filesystem::remove_all(results.folder);
    Environment environment = {{size_name, "2"}, {"MASTER_PORT", std::to_string(free_port())}};
    environment[rank_name] = "1";
    Subprocess second(workspace.command(flags), environment);
    environment[rank_name] = "0";
    EXPECT_EQ(run(workspace.command(flags), environment).status, 0);
    EXPECT_THAT(second.wait().out, HasSubstr("rank 1 of 2 (local rank 1)"));
    EXPECT_TRUE(results.model() == expected);
  }
}

TEST(Ranks, AFlagThatDiffersStopsAllAndIsNamed) {
  const Workspace workspace;
  Job(workspace, {"", "", "--lr 0.5"})
      .expect_all_to_end(2, HasSubstr("--lr: it is 0.05 on rank 0 and rank 1, but 0.5 on rank 2"));
}

TEST(Ranks, AGlobalBatchWithARemainderIsRefused) {
  const Workspace workspace;
  Job(workspace, {"--global-batch-size 5", "--global-batch-size 5"})
      .expect_all_to_end(2, HasSubstr("does not divide evenly among 2 ranks"));
}

TEST(Ranks, BadInputOnOneRankStopsAllWithItsCause) {
  const Workspace workspace;
  Job(workspace, {"--init-from missing.safetensors", ""})
      .expect_all_to_end(2, AllOf(HasSubstr("rank 0: "), HasSubstr("missing.safetensors")));
}

TEST(Ranks, AFolderThatIsInUseIsRefused) {
  const Workspace workspace;
  Job job(workspace, {"--epochs 100000 -p 1 --lr 0.001"});
  job.wait_until_training();
  EXPECT_THAT(workspace.refusal("--overwrite"), HasSubstr("another run is writing"));
}

TEST(Ranks, AKilledPeerIsNamed) {
  const Workspace workspace;
  Job job(workspace, {"--epochs 100000 -p 1 --lr 0.001", "--epochs 100000 --lr 0.001"});
  job.wait_until_training();
  job[1].signal(SIGKILL);
  const Finished survivor = job[0].wait(20s);
  EXPECT_EQ(survivor.status, 1);
  EXPECT_THAT(survivor.last_error_line(), HasSubstr("lost the connection to rank 1"));
}

TEST(Ranks, AFrozenPeerIsNamedAtTheTimeout) {
  const Workspace workspace;
  Job job(workspace,
          {"--epochs 100000 -p 1 --lr 0.001 --dist-timeout 4", "--epochs 100000 --lr 0.001"});
  job.wait_until_training();
  job[1].signal(SIGSTOP);
  const Finished survivor = job[0].wait(30s);
  EXPECT_EQ(survivor.status, 1);
  EXPECT_THAT(survivor.last_error_line(), HasSubstr("timed out after 4 s waiting for rank 1"));
}

}  // namespace
}  // namespace lockstep::testing
