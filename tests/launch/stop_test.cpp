#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include "helpers.h"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

/// Starts a grandchild of the launcher, and prints the two pids.
constexpr const char* with_child = "sleep 300 & echo pids $$ $!; ";

std::vector<std::string> launch_family(int ranks, const std::string& then) {
  return launch_script(ranks, with_child + then);
}

std::vector<pid_t> family_of(const Subprocess& launcher, size_t ranks) {
  return await_pids([&] { return launcher.out(); }, 2 * ranks);
}

/// Rank 0 runs `first`, and once it has ended rank 1 runs `second`.
Finished run_in_turn(const std::string& first, const std::string& second) {
  const TempFolder folder;
  mkfifo((folder / "pipe").c_str(), 0600);
  const std::string script =
      fmt::format(R"(if [ $RANK = 0 ]; then exec 3>"$PIPE"; {}; else read -r _ <"$PIPE"; {}; fi)",
                  first, second);
  return run(launch_script(2, script), {{"PIPE", folder / "pipe"}});
}

constexpr const char* lose_peer = "echo 'all_reduce: lost the connection to rank 1' >&2; exit 1";

TEST(Failure, TakesAllDownAndRepeatsTheCause) {
  const std::string fail_when_told = R"(trap 'printf "first\nbad file\n\n" >&2; exit 7' USR1; )";
  Subprocess launcher(launch_script(3, fail_when_told + with_child + "wait"));
  const std::vector<pid_t> pids = family_of(launcher, 3);
  const std::string out = launcher.out();
  kill(await_pids([&] { return out.substr(out.find("[rank 2]")); }, 1).front(), SIGUSR1);
  const Finished result = launcher.wait();
  EXPECT_EQ(result.status, 7);
  EXPECT_EQ(result.last_error_line(), "lockstep: rank 2 exited with status 7: bad file");
  EXPECT_TRUE(all_end(pids));
}

TEST(Failure, BlamesTheCauseAndNotTheNeighbourWhoEndedFirst) {
  const Finished killed = run_in_turn(lose_peer, "sleep 0.1; kill -KILL $$");
  EXPECT_EQ(killed.status, 128 + SIGKILL);
  EXPECT_EQ(killed.last_error_line(), "lockstep: rank 1 was killed by signal 9 (SIGKILL)");

  const Finished slow = run_in_turn(lose_peer, "sleep 0.5; printf 'disk full' >&2; exit 1");
  EXPECT_EQ(slow.status, 1);
  EXPECT_EQ(slow.last_error_line(), "lockstep: rank 1 exited with status 1: disk full");
}

TEST(Failure, NeverBlamesARankThatItStoppedItself) {
  const Finished result = run_in_turn("echo broken >&2; exit 1", "sleep 300");
  EXPECT_EQ(result.status, 1);
  EXPECT_EQ(result.last_error_line(), "lockstep: rank 0 exited with status 1: broken");
}

TEST(Failure, ReportsTheNeighbourWhenItsPeerLeftWithoutAnError) {
  EXPECT_THAT(run_in_turn(lose_peer, "exit 0").last_error_line(),
              HasSubstr("lost the connection to rank 1"));
}

TEST(Success, WaitsForTheSlowestRank) {
  const Finished result = run_in_turn("exit 0", "sleep 0.5; echo done");
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.out, "[rank 1] done\n");
}

TEST(Success, LeavesNoDescendantBehind) {
  Subprocess launcher(launch_family(2, "exit 0"));
  EXPECT_EQ(launcher.wait().status, 0);
  EXPECT_TRUE(all_end(family_of(launcher, 2)));
}

TEST(Signal, IsForwardedAndTheRanksLastWordsAreKept) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    Subprocess launcher(launch_script(
        2, fmt::format("trap 'echo saved; exit' {}; echo pids $$; while :; do sleep 0.05; done",
                       signal)));
    const std::vector<pid_t> pids = await_pids([&] { return launcher.out(); }, 2);
    launcher.signal(signal);
    const Finished result = launcher.wait();
    EXPECT_EQ(result.status, 128 + signal);
    EXPECT_THAT(result.out, HasSubstr("[rank 0] saved\n"));
    EXPECT_THAT(result.out, HasSubstr("[rank 1] saved\n"));
    EXPECT_THAT(result.last_error_line(), HasSubstr(fmt::format("stopped by signal {}", signal)));
    EXPECT_TRUE(all_end(pids));
  }
}

TEST(Signal, KillsRanksThatIgnoreItAtTheTimeout) {
  Subprocess launcher(
      launch_script(2, fmt::format("trap '' TERM; {} wait", with_child), {"--stop-timeout=1"}));
  const std::vector<pid_t> pids = family_of(launcher, 2);
  launcher.signal(SIGTERM);
  const Finished result = launcher.wait(std::chrono::seconds(20));
  EXPECT_EQ(result.status, 128 + SIGTERM);
  EXPECT_THAT(result.last_error_line(),
              HasSubstr("rank 0 was killed after the --stop-timeout of 1 s"));
  EXPECT_TRUE(all_end(pids));
}

TEST(Signal, ASecondOneKillsUnlessItIsAnEcho) {
  Subprocess launcher(
      launch_script(1, "trap 'echo asked' INT; echo pids $$; while :; do sleep 0.02; done"));
  const std::vector<pid_t> pids = await_pids([&] { return launcher.out(); }, 1);
  launcher.signal(SIGINT);
  launcher.signal(SIGTERM);  // Unlike a second SIGINT, it cannot merge with the first.
  ASSERT_TRUE(eventually([&] { return launcher.err().ends_with("Ctrl-C again kills them\n"); }));
  EXPECT_NE(state_of(pids[0]), 'Z');
  launcher.signal(SIGINT);
  const Finished result = launcher.wait(std::chrono::seconds(20));
  EXPECT_EQ(result.status, 128 + SIGINT);
  EXPECT_EQ(result.last_error_line(),
            "lockstep: stopped by signal 2 (SIGINT); rank 0 was killed at the second signal, and "
            "may not have saved");
}

TEST(Signal, ASaveMayOutlastTheGraceAfterAFailure) {
  // The three share the wait. In the last, a shell that dies at once wraps the program.
  const std::string save = "sleep 3.5; echo resume from 7 >&2; exit 143";
  const std::string rank = "trap '" + save + "' TERM; echo pids $$; while :; do sleep 0.02; done";
  Subprocess signalled(launch_script(1, rank));
  Subprocess agreed(launch_script(2, "[ $RANK = 0 ] || exit 143; " + save));
  Subprocess wrapped(launch_script(1, R"(sh -c "$INNER"; exit 9)"), {{"INNER", rank}});
  for (const Subprocess* launcher : {&signalled, &wrapped}) {
    await_pids([&] { return launcher->out(); }, 1);
    launcher->signal(SIGTERM);
  }
  for (Subprocess* launcher : {&signalled, &agreed}) {
    const Finished result = launcher->wait();
    EXPECT_EQ(result.status, 128 + SIGTERM);
    EXPECT_EQ(result.last_error_line(),
              "lockstep: stopped by signal 15 (SIGTERM); rank 0 said: resume from 7");
  }
  EXPECT_THAT(wrapped.wait().err, HasSubstr("[rank 0] resume from 7\n"));
}

TEST(Signal, AFailedSaveIsNoCleanStop) {
  const Finished result = run_in_turn("exit 130", "sleep 0.4; echo disk full >&2; exit 1");
  EXPECT_EQ(result.status, 1);
  EXPECT_EQ(result.last_error_line(),
            "lockstep: stopped by signal 2 (SIGINT), but rank 1 exited with status 1: disk full");
}

TEST(Signal, AKilledLauncherTakesAllDescendantsAlong) {
  const Subprocess launcher(launch_family(2, "wait"));
  const std::vector<pid_t> pids = family_of(launcher, 2);
  launcher.signal(SIGKILL);
  EXPECT_TRUE(all_end(pids));
}

TEST(Signal, HangUpIsIgnoredUnderNohup) {
  Subprocess launcher(in_shell(R"(trap '' HUP; exec "$@")", launch_family(1, "wait")));
  family_of(launcher, 1);
  launcher.signal(SIGHUP);
  launcher.signal(SIGTERM);
  EXPECT_EQ(launcher.wait().status, 128 + SIGTERM);
}

TEST(Signal, SuspendsAndResumesTheRanks) {
  const Subprocess launcher(launch_family(1, "wait"));
  const pid_t rank = family_of(launcher, 1).front();
  launcher.signal(SIGTSTP);
  EXPECT_TRUE(eventually([&] { return state_of(rank) == 'T' && state_of(launcher.pid()) == 'T'; }));
  launcher.signal(SIGCONT);
  EXPECT_TRUE(eventually([&] { return state_of(rank) == 'S'; }));
}

TEST(Signal, GetsThroughWhileNobodyReadsTheOutput) {
  const TempFolder folder;
  mkfifo((folder / "pipe").c_str(), 0600);
  Subprocess launcher(in_shell(R"(exec "$@" 1<>"$PIPE")",
                               launch_script(1, "echo pids $$ >&2; sleep 0.2; exec yes")),
                      {{"PIPE", folder / "pipe"}});
  const std::vector<pid_t> pids = await_pids([&] { return launcher.err(); }, 1);
  std::this_thread::sleep_for(std::chrono::milliseconds(500));  // For the pipe to fill.
  launcher.signal(SIGTERM);
  EXPECT_EQ(launcher.wait(std::chrono::seconds(20)).status, 128 + SIGTERM);
  EXPECT_TRUE(all_end(pids));
}

TEST(ClosedOutput, EndsTheJob) {
  const Finished result = run(in_shell(R"({ "$@"; echo status $? >&2; } | head -n 1)",
                                       launch_family(1, "while sleep 0.02; do echo more; done")));
  EXPECT_THAT(result.err, HasSubstr("cannot write to standard output: Broken pipe\nstatus 141"));
  EXPECT_TRUE(all_end(await_pids([&] { return result.out; }, 2)));
}

}  // namespace
}  // namespace lockstep::testing
