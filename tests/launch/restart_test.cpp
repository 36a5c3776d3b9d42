#include <gmock/gmock.h>

#include "helpers.h"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;

Finished run_with_restarts(int ranks, const std::string& script) {
  return run(launch_script(ranks, script, {"--max-restarts", "2"}));
}

TEST(Restart, GivesTheCauseAndGoesOnUntilTheJobSucceeds) {
  const Finished result = run_with_restarts(2, R"(
      case $LOCKSTEP_RESTART$RANK in
        01) kill -KILL $$;;
        10) echo broken >&2; exit 1;;
        2?) echo done;;
        *) exec sleep 300;;
      esac)");
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(lines_of(result.out).size(), 2U);
  EXPECT_THAT(lines_of(result.err),
              ElementsAre("lockstep: restart 1 of 2: rank 1 was killed by signal 9 (SIGKILL)",
                          "[rank 0] broken",
                          "lockstep: restart 2 of 2: rank 0 exited with status 1: broken"));
}

TEST(Restart, KeepsTheNamesAndEndsWithTheLastCause) {
  // 137 is what a shell makes of a program that was killed.
  const std::string script =
      "echo $LOCKSTEP_RUN_NAME $LOCKSTEP_JOB $MASTER_PORT; echo try $LOCKSTEP_RESTART >&2; exit "
      "137";
  const Finished result = run_with_restarts(1, script);
  EXPECT_EQ(result.status, 137);
  EXPECT_EQ(result.last_error_line(),
            "lockstep: no restart is left: rank 0 exited with status 137: try 2");
  const std::vector<std::string> lines = lines_of(result.out);
  ASSERT_THAT(lines, ElementsAre(MatchesRegex(".rank 0. [0-9]{8}-[0-9]{6}-[0-9]+ .+ [0-9]+"),
                                 lines.at(0), lines.at(0)));
  EXPECT_EQ(run(launch_script(1, "echo $LOCKSTEP_RUN_NAME$LOCKSTEP_RESTART")).out, "[rank 0] \n");
}

TEST(Restart, NotAfterBadInputOrACleanStop) {
  for (const int status : {2, 128 + SIGINT, 128 + SIGTERM}) {
    const Finished result = run_with_restarts(1, "echo ran; exit " + std::to_string(status));
    EXPECT_EQ(result.status, status);
    EXPECT_EQ(result.out, "[rank 0] ran\n");
  }
}

TEST(Restart, NotAfterTheLauncherWasSignalled) {
  const Finished result = run_with_restarts(
      1, "trap 'exit 1' TERM; echo ran; kill -TERM $PPID; while :; do sleep 0.02; done");
  EXPECT_EQ(result.out, "[rank 0] ran\n");
  EXPECT_THAT(result.last_error_line(), HasSubstr("stopped by signal 15"));
}

TEST(Restart, ASignalEndsThePause) {
  Subprocess launcher(
      launch_script(1, "echo ran; exit 1", {"--max-restarts=1", "--restart-delay=300"}));
  ASSERT_TRUE(eventually([&] { return launcher.err().starts_with("lockstep: restart 1 of 1"); }));
  launcher.signal(SIGINT);
  const Finished result = launcher.wait(std::chrono::seconds(20));
  EXPECT_EQ(result.status, 128 + SIGINT);
  EXPECT_EQ(result.out, "[rank 0] ran\n");
}

TEST(Restart, AMachineThatOnlyLostAPeerPointsToTheOther) {
  const Finished result = run(launch_script(
      2, "[ $LOCKSTEP_RESTART = 1 ] || { echo lost the connection to rank 1 >&2; exit 1; }",
      {"--nnodes=2", "--node-rank=1", "--master-addr=localhost", "--max-restarts=1",
       "--restart-delay=0"}));
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.last_error_line(),
              MatchesRegex("lockstep: restart 1 of 1: rank [23] exited with status 1: lost the "
                           "connection to rank 1 .for rank 1, see the output of node 0."));
}

}  // namespace
}  // namespace lockstep::testing
