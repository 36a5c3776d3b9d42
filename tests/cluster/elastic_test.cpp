#include <deque>

#include <gmock/gmock.h>

#include "apps/job.h"
#include "cluster/helpers.h"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;

/// A machine is a working folder, so one relative path is another folder on each.
class Elastic : public ::testing::Test {
 protected:
  using Variables = std::function<Environment(size_t rank, const std::string& machine)>;

  /// Runs a rank on each machine, and returns how rank 0 ended.
  Finished run_on(const std::vector<std::string>& machines, const Arguments& flags,
                  const Variables& variables_of) const {
    const std::string port = std::to_string(free_port());
    std::deque<Subprocess> ranks;
    for (const std::string& machine : machines) {
      create_directories(workspace / machine);
      Arguments command = {"env", "-C", workspace / machine, own_task, "--virtual-ranks", "3"};
      command.insert(command.end(), flags.begin(), flags.end());
      Environment variables = variables_of(ranks.size(), machine);
      const char* size = variables.contains("RANK") ? "WORLD_SIZE" : "SLURM_NTASKS";
      variables.insert({{size, std::to_string(machines.size())},
                        {"MASTER_ADDR", "127.0.0.1"},
                        {"MASTER_PORT", port}});
      ranks.emplace_back(command, variables);
    }
    Finished first = ranks[0].wait();
    for (Subprocess& rank : ranks) EXPECT_EQ(rank.wait().status, first.status) << rank.err();
    return first;
  }

  static Variables in_slurm(const std::string& job, int restarts) {
    return [=](size_t rank, const std::string& /*machine*/) -> Environment {
      return {{"SLURM_JOB_ID", job},
              {"SLURM_STEP_ID", "0"},
              {"SLURM_STEP_NUM_NODES", "2"},
              {"SLURM_PROCID", std::to_string(rank)},
              {"SLURM_RESTART_COUNT", std::to_string(restarts)}};
    };
  }

  /// As after a join, which torchrun does not count as a restart.
  static Environment under_agent(size_t rank, const std::string& machine) {
    return {{"RANK", std::to_string(rank)},
            {"TORCHELASTIC_RUN_ID", "job"},
            {"TORCHELASTIC_RESTART_COUNT", "0"},
            {"TORCHELASTIC_ERROR_FILE", "/" + machine + "/attempt_0/0/error.json"}};
  }

  fs::path default_folder_on(const std::string& machine) const {
    const std::vector<fs::path> all(fs::directory_iterator(workspace / machine / "runs"), {});
    EXPECT_EQ(all.size(), 1U) << machine;
    return all.at(0);
  }

  Workspace workspace{1, 1};
};

TEST_F(Elastic, ARequeueOntoOtherNodesResumesByItself) {
  run_on({"a", "b"}, {"--save-dir", "run", "--max-steps", "2"}, in_slurm("7", 0));
  run_on({"c", "b"}, {"--save-dir", "run", "--max-steps", "4"}, in_slurm("7", 1));
  const Finished last = run_on({"a", "d", "c"}, {"--save-dir", "run"}, in_slurm("7", 2));
  EXPECT_EQ(last.status, 0) << last.err;
  EXPECT_THAT(last.out,
              HasSubstr("resuming after step 4, from run/checkpoint.safetensors on rank 2"));
  const std::string expected = workspace.train(1, "--virtual-ranks 3", own_task).model();
  for (const char* machine : {"a", "c", "d"})
    EXPECT_TRUE(Results{workspace / machine / "run"}.model() == expected) << machine;
}

TEST_F(Elastic, ARequeueOntoTheFolderOfAnotherRunStops) {
  const Arguments flags = {"--save-dir", "run", "--overwrite", "--max-steps", "2"};
  run_on({"a"}, flags, in_slurm("7", 0));
  run_on({"b"}, {"--save-dir", "run", "--max-steps", "3", "--seed", "1"}, in_slurm("8", 0));
  const Results other{workspace / "b/run"};
  const std::string before = read_file(other.checkpoint());
  const Finished refused = run_on({"b", "a"}, flags, in_slurm("7", 1));
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.last_error_line(),
              AllOf(HasSubstr("different runs"), HasSubstr("step 3) on rank 0"),
                    HasSubstr("step 2) on rank 1")));
  EXPECT_TRUE(read_file(other.checkpoint()) == before);
}

TEST_F(Elastic, TheDefaultFolderOutlivesTheFirstMachine) {
  run_on({"a", "b"}, {"--max-steps", "2"}, under_agent);
  fs::remove(default_folder_on("b") / "summary.json");
  EXPECT_THAT(run_on({"c", "b"}, {}, under_agent).out, HasSubstr("resuming after step 2"));
  EXPECT_EQ(default_folder_on("c").filename(), default_folder_on("a").filename());
  EXPECT_TRUE(Results{default_folder_on("c")}.model() ==
              workspace.train(1, "--virtual-ranks 3", own_task).model());
}

TEST_F(Elastic, ACopyIsLockedAndMayBeMovedButNotDeleted) {
  const fs::path copy = workspace / "copy";
  const fs::path moved = workspace / "moved";
  Job job(workspace, {"--epochs 1000000", "--epochs 1000000 --save-dir " + copy.string()},
          own_task);
  ASSERT_TRUE(appears(Results{copy}.checkpoint()));
  Job(workspace,
      {"--overwrite --save-dir " + (workspace / "second").string(), "--save-dir " + copy.string()},
      own_task)
      .expect_all_to_end(2, HasSubstr("rank 1: another run is writing to"));

  fs::rename(copy, moved);
  fs::remove(Results{moved}.checkpoint());
  ASSERT_TRUE(appears(Results{moved}.checkpoint()));
  EXPECT_FALSE(exists(copy));
  job[1].signal(SIGSTOP);
  waitpid(job[1].pid(), nullptr, WUNTRACED);
  fs::remove_all(moved);
  job[1].signal(SIGCONT);
  job.expect_all_to_end(1, AllOf(HasSubstr("rank 1: "), HasSubstr("has been deleted")));
}

TEST_F(Elastic, BatchNormsBuffersAreRankZerosInEveryFolder) {
  const Results copy{workspace / "copy"};
  const std::string flags = "-a resnet20 -b 2 --max-steps 2 --no-validate ";
  Job(workspace, {flags, flags + "--save-dir " + copy.folder.string()}, "train_cifar")
      .expect_all_to_end(0, "");
  const Results first{workspace / "run"};
  EXPECT_TRUE(read_file(copy.checkpoint()) == read_file(first.checkpoint()));
  EXPECT_TRUE(copy.model() == first.model());
}

}  // namespace
}  // namespace lockstep::testing
