#include <deque>

#include <gmock/gmock.h>

#include "apps/job.h"
#include "cluster/helpers.h"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class Cluster : public ::testing::Test {
 protected:
  Finished attempt(const std::string& flags, const Environment& variables) const {
    Finished finished = run(workspace.command(flags, own_task), variables);
    EXPECT_EQ(finished.status, 0) << finished.err;
    return finished;
  }

  Workspace workspace{1, 1};
  const Results results{workspace / "run"};
};

TEST_F(Cluster, RanksOfEveryMpiFormOneJob) {
  const std::vector<std::function<Environment(const std::string&)>> launchers = {
      [](const auto& rank) -> Environment {  // MPICH, which srun has started.
        return {{"PMI_RANK", rank},    {"PMI_SIZE", "2"},     {"MPI_LOCALRANKID", rank},
                {"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "1"}, {"SLURM_STEP_ID", "0"}};
      },
      [](const auto& rank) -> Environment { return {{"PMI_RANK", rank}, {"PMI_SIZE", "2"}}; },
      [](const auto& rank) -> Environment { return {{"PMI_ID", rank}, {"MPI_LOCALNRANKS", "2"}}; },
      [](const auto& rank) -> Environment {
        return {{"MV2_COMM_WORLD_RANK", rank}, {"MV2_COMM_WORLD_SIZE", "2"}};
      }};
  for (const auto& variables_of : launchers) {
    const std::string port = std::to_string(free_port());
    std::deque<Subprocess> ranks;
    for (const char* rank : {"0", "1"}) {
      Environment variables = variables_of(rank);
      variables["MASTER_PORT"] = port;
      ranks.emplace_back(workspace.command("--overwrite", own_task), variables);
    }
    for (Subprocess& rank : ranks) EXPECT_EQ(rank.wait().status, 0) << rank.err();
    EXPECT_EQ(results.summary()["world_size"], 2);
  }
}

TEST_F(Cluster, WithoutSrunAProcessRunsAloneAndIsToldSo) {
  const Environment script = {
      {"SLURM_JOB_ID", "7"}, {"SLURM_PROCID", "0"}, {"SLURM_LOCALID", "0"}, {"SLURM_NTASKS", "4"}};
  Environment shell = script;
  shell["SLURM_STEP_ID"] = "4294967290";
  const Environment allocation = {{"SLURM_JOB_ID", "7"}, {"SLURM_NTASKS", "4"}};
  for (const Environment& variables : {script, shell, allocation}) {
    EXPECT_THAT(attempt("--overwrite", variables).err,
                AllOf(HasSubstr("warning: Slurm has 4 tasks"), HasSubstr("put srun in front")));
    EXPECT_EQ(results.summary()["world_size"], 1);
  }

  workspace.environment = script;
  Job numbered_by_the_script(workspace, {"--overwrite", ""}, own_task);
  numbered_by_the_script.expect_all_to_end(0, "");
  EXPECT_THAT(numbered_by_the_script[1].out(), HasSubstr("rank 1 of 2 (local rank 1)"));
}

Environment under_torchrun(const std::string& id, int restarts, const std::string& agent = "") {
  return {
      {"TORCHELASTIC_RUN_ID", id},
      {"TORCHELASTIC_RESTART_COUNT", std::to_string(restarts)},
      {"TORCHELASTIC_ERROR_FILE", agent.empty() ? "" : "/" + agent + "/attempt_0/0/error.json"}};
}

TEST_F(Cluster, OnlyARestartOfTheSameJobResumesUnderOverwrite) {
  const auto in_slurm = [](const char* job, const char* restarts, const char* launcher = "") {
    return Environment{
        {"SLURM_JOB_ID", job}, {"SLURM_RESTART_COUNT", restarts}, {"LOCKSTEP_RUN_NAME", launcher}};
  };
  const std::vector<std::tuple<Environment, Environment, bool>> cases = {
      {under_torchrun("a", 0), under_torchrun("a", 1), true},
      {under_torchrun("a", 0), under_torchrun("a", 0), false},
      {under_torchrun("a", 0), under_torchrun("ab", 1), false},
      {under_torchrun("a", 0, "x"), under_torchrun("a", 1, "y"), true},
      {under_torchrun("none", 0, "x"), under_torchrun("none", 1, "x"), true},
      {under_torchrun("none", 0, "x"), under_torchrun("none", 1, "y"), false},
      {under_torchrun("a", 0, "x"), under_torchrun("a", 0, "x"), false},
      {in_slurm("7", "", "first"), in_slurm("7", "1", "second"), true},
      {in_slurm("7", ""), in_slurm("7", ""), false},
      {in_slurm("7", "1"), in_slurm("7", "1"), false},
      {in_slurm("7", "1"), in_slurm("7", "2"), true},
      {in_slurm("7", ""), in_slurm("8", "1"), false}};
  for (const auto& [first, second, resumes] : cases) {
    std::filesystem::remove_all(results.folder);
    attempt("--overwrite --max-steps 10", first);
    const std::string out = attempt("--overwrite", second).out;
    EXPECT_EQ(out.find("resuming after step 10") != std::string::npos, resumes)
        << ::testing::PrintToString(second);
  }
}

TEST_F(Cluster, AnUnfinishedRunResumesAfterARestartThatTorchrunDoesNotCount) {
  for (const auto& [flags, agent, restarts, resumes] : {std::tuple("", "x", 0, true),
                                                        {"--seed 1", "x", 0, false},
                                                        {"", "y", 0, false},
                                                        {"", "y", 1, true}}) {
    std::filesystem::remove_all(results.folder);
    attempt("--max-steps 10", under_torchrun("a", restarts, "x"));
    std::filesystem::remove(results.folder / "summary.json");
    const std::string out =
        attempt(flags + std::string(" --overwrite"), under_torchrun("a", restarts, agent)).out;
    EXPECT_EQ(out.find("resuming after step 10") != std::string::npos, resumes) << flags << agent;
  }
}

TEST_F(Cluster, ARestartWithOtherSettingsIsRefusedAndDeletesNothing) {
  attempt("--max-steps 10", under_torchrun("a", 0));
  const std::string before = read_file(results.checkpoint());
  EXPECT_THAT(run(workspace.command("--overwrite --seed 1", own_task), under_torchrun("a", 1)).err,
              HasSubstr("cannot resume"));
  EXPECT_TRUE(read_file(results.checkpoint()) == before);
}

TEST_F(Cluster, ARestartSparesARunThatIsNewerThanItsJob) {
  attempt("", {});
  const std::filesystem::path first = workspace / "agent/attempt_0";
  create_directories(first);
  last_write_time(first, last_write_time(first) - std::chrono::hours(1));
  const Environment launcher = {{"LOCKSTEP_RUN_NAME", "20200101-120000-7"},
                                {"LOCKSTEP_RESTART", "1"}};
  for (const Environment& restart : {launcher, under_torchrun("a", 1, workspace / "agent")}) {
    EXPECT_THAT(run(workspace.command("--overwrite", own_task), restart).err,
                HasSubstr("a restart does not overwrite it"));
  }
}

TEST_F(Cluster, ARestartResumesIfOnlyAnotherRankKnowsOfIt) {
  attempt("--max-steps 2 --virtual-ranks 2", under_torchrun("a", 0, "x"));
  const std::string flags =
      "--overwrite --world-size 2 --dist-url file://" + (workspace / "sync").string();
  Subprocess other(workspace.command(flags + " --rank 1", own_task), under_torchrun("a", 1, "y"));
  EXPECT_THAT(attempt(flags + " --rank 0", under_torchrun("a", 0, "z")).out,
              HasSubstr("resuming after step 2"));
  EXPECT_EQ(other.wait().status, 0);
}

TEST_F(Cluster, ARestartFindsItsDefaultFolder) {
  const auto start = [&](const std::string& steps, const Environment& variables,
                         const char* seed = "1") {
    return run({"env", "-C", workspace / "data", own_task, "--max-steps", steps, "--seed", seed},
               variables)
        .out;
  };
  start("3", under_torchrun("a", 0, "x"));
  start("4", under_torchrun("a", 0, "x"), "2");
  start("5", under_torchrun("a", 0, "y"));
  EXPECT_THAT(start("9", under_torchrun("a", 1, "x")), HasSubstr("resuming after step 3"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(workspace / "data/runs"), {}), 3);
}

TEST_F(Cluster, UserSignalsSaveAndStopAlsoThroughTheLauncher) {
  const Arguments command = workspace.command("--epochs 1000000 --overwrite", own_task);
  for (const int signal : {SIGUSR1, SIGUSR2}) {
    for (const Arguments& arguments : {command, launched("-n 2", command)}) {
      Subprocess job(arguments);
      ASSERT_TRUE(eventually([&] { return job.out().find("in step 3") != std::string::npos; }));
      job.signal(signal);
      EXPECT_EQ(job.wait().status, 128 + signal);
      EXPECT_THAT(job.err(), HasSubstr("stopped after step"));
    }
  }
}

TEST_F(Cluster, AKillInALongStepLeavesTheCheckpointAndWasWarnedOf) {
  Environment mpirun = {{"OMPI_COMM_WORLD_RANK", "0"}, {"OMPI_COMM_WORLD_SIZE", "1"}};
  Subprocess job(workspace.command("--checkpoint-every 2 --long-step 60", own_task), mpirun);
  ASSERT_TRUE(eventually([&] { return job.out().find("in step 3") != std::string::npos; }));
  job.signal(SIGTERM);
  job.signal(SIGKILL);
  EXPECT_THAT(job.wait().out, HasSubstr("--mca odls_base_sigkill_timeout"));

  mpirun["OMPI_MCA_odls_base_sigkill_timeout"] = "30";
  EXPECT_THAT(attempt("--resume auto", mpirun).out,
              AllOf(HasSubstr("resuming after step 2"), Not(HasSubstr("mpirun"))));
  EXPECT_EQ(results.model(), workspace.train(1, "", own_task).model());
}

TEST_F(Cluster, ARankInALongStepExitsWithinFiveSecondsOfAPeersDeath) {
  Job job(workspace, {"--long-step 60", ""}, own_task);
  ASSERT_TRUE(eventually([&] { return job[0].out().find("in step 3") != std::string::npos; }));
  job[1].signal(SIGKILL);
  const Finished finished = job[0].wait(std::chrono::seconds(5));
  EXPECT_EQ(finished.status, 1);
  EXPECT_THAT(finished.last_error_line(),
              HasSubstr("error: lost the connection to rank 1 (killed"));
}

TEST_F(Cluster, TheLauncherTakesFlagsOfOtherLaunchers) {
  EXPECT_EQ(run(launched("--standalone --np 1 --device cpu", {"echo", "a"})).out,
            "[rank 0] a --device cpu\n");
  EXPECT_EQ(run(launched("-n 1 --device cpu", {"echo", "--device", "cpu"})).out,
            "[rank 0] --device cpu\n");
  EXPECT_EQ(run(launched("-np 1 --device cpu", {"echo", "-np", "--", "a"})).out,
            "[rank 0] -np --device cpu -- a\n");
  EXPECT_THAT(run(launched("-n 1 --device cpu", {"echo", "--device=cuda"})).err,
              HasSubstr("contradicts"));
  EXPECT_THAT(run(launched("--standalone -n 1 --nnodes 2", {"true"})).err,
              HasSubstr("--standalone is for one machine"));
}

TEST_F(Cluster, AnUnknownFlagGetsTheNameOfOurs) {
  for (const auto& [theirs, advice] : {std::pair("--log-interval 10", "did you mean --print-freq?"),
                                       {"--output_dir=x", "did you mean --save-dir?"},
                                       {"--wieght-decay 0", "did you mean --weight-decay?"},
                                       {"--colour", "unknown flag --colour; see --help"}})
    EXPECT_THAT(workspace.refusal(theirs), HasSubstr(advice));
  write_file(workspace / "a.toml", "log_interval = 10");
  EXPECT_THAT(workspace.refusal("--config " + (workspace / "a.toml").string()),
              HasSubstr("did you mean print-freq?"));
  EXPECT_THAT(run(launched("--num-processes 2", {"true"})).err, HasSubstr("did you mean --np?"));
  // This task has no --arch.
  EXPECT_THAT(run({own_task, "--model", "x"}).err, HasSubstr("--model; see --help"));
}

}  // namespace
}  // namespace lockstep::testing
