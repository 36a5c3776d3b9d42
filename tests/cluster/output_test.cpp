#include <gmock/gmock.h>
#include <sys/stat.h>

#include "lockstep/internal/files.h"

#include "cluster/helpers.h"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

/// A pipe for both streams of a command, which nobody reads until read_all().
class PausedReader : public ::testing::Test {
 protected:
  PausedReader() {
    mkfifo(pipe.c_str(), 0600);
    reader = internal::FileDescriptor(open(pipe.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  }

  Arguments piped(const Arguments& command) const {
    return in_shell(R"(exec "$@" >')" + pipe + "' 2>&1", command);
  }

  std::string read_all() const {
    fcntl(reader.get(), F_SETFL, 0);
    std::string text;
    std::array<char, 65536> block{};
    for (ssize_t count = 0; (count = read(reader.get(), block.data(), block.size())) > 0;)
      text.append(block.data(), count);
    return text;
  }

  const Workspace workspace{1, 1};
  const std::string pipe = workspace / "pipe";
  internal::FileDescriptor reader;
};

TEST_F(PausedReader, OfOneRankHoldsNothingUpAndMissesNothing) {
  const std::string flags =
      "--chatter 100000 -p 1 --dist-timeout 20 --world-size 2 --dist-url file://" +
      (workspace / "sync").string() + " --rank ";
  Subprocess paused(piped(workspace.command(flags + "0", own_task)));
  EXPECT_EQ(run(workspace.command(flags + "1", own_task)).status, 0);
  ASSERT_TRUE(appears(workspace / "run/report.html"));
  const std::string text = read_all();
  EXPECT_EQ(std::ranges::count(text, '.') / 100000, 8);
  EXPECT_THAT(text, HasSubstr("the results are in"));
  EXPECT_EQ(paused.wait().status, 0);
}

TEST_F(PausedReader, IsToldOfWhatWasTooMuchToKeep) {
  Subprocess paused(piped(workspace.command("--chatter 1000000 -b 1", own_task)));
  ASSERT_TRUE(appears(workspace / "run/report.html"));
  const std::string text = read_all();
  EXPECT_LT(text.size(), 20'000'000U);
  EXPECT_NE(text.find("bytes are left out here"), std::string::npos);
}

TEST_F(PausedReader, DoesNotKeepARunFromStopping) {
  const Arguments command = workspace.command("--chatter 100000 --epochs 1000000", own_task);
  for (const Arguments& arguments : {command, launched("-n 2", command)}) {
    std::filesystem::remove_all(workspace / "run");
    Subprocess paused(piped(arguments));
    ASSERT_TRUE(appears(workspace / "run/checkpoint.safetensors"));
    paused.signal(SIGINT);
    EXPECT_EQ(paused.wait().status, 128 + SIGINT);
  }
}

TEST_F(PausedReader, OfTheLauncherHoldsUpNoProgramAndNoRestart) {
  const std::string script =
      "seq 100000; touch '" + pipe + "'$LOCKSTEP_RESTART; [ $LOCKSTEP_RESTART = 1 ]";
  Subprocess launcher(piped(launched("-n 1 --max-restarts 1", {"sh", "-c", script})));
  ASSERT_TRUE(appears(pipe + "1"));
  EXPECT_EQ(std::ranges::count(read_all(), '\n'), 200001);
  EXPECT_EQ(launcher.wait().status, 0);
}

TEST(ClosedOutput, GivesItsNumberToNoFile) {
  const Workspace workspace(1, 1);
  const Arguments command = in_shell(R"(exec "$@" <&- >&- 2>&-)",
                                     workspace.command("-p 1 --chatter 9 --overwrite", own_task));
  for (const Arguments& arguments : {command, launched("-n 2", command)}) {
    EXPECT_EQ(run(arguments).status, 0);
    EXPECT_GT(Results{workspace / "run"}.lines_of("metrics.jsonl").size(), 8U);
  }
}

TEST(TerminalOfALauncher, GetsPlainLines) {
  const Workspace workspace(1, 1);
  const auto on_terminal = [&](const Arguments& command, Environment variables) {
    const internal::FileDescriptor terminal(
        posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
    EXPECT_EQ(unlockpt(terminal.get()), 0);
    variables.insert({{"TERM", "xterm"}, {"TERMINAL", ptsname(terminal.get())}});
    EXPECT_EQ(run(in_shell(R"(exec "$@" >"$TERMINAL")", command), variables).status, 0);
    std::string text;
    for (char byte = 0; read(terminal.get(), &byte, 1) == 1;) text += byte;
    return text;
  };
  const auto has_bar = AllOf(HasSubstr("\x1b[K"), Not(HasSubstr("step 8/16")));
  const auto is_plain = AllOf(Not(HasSubstr("\x1b")), HasSubstr("step 8/16"));
  const Arguments command = workspace.command("--overwrite -p 8 --long-step 0.2", own_task);
  for (const Arguments& arguments : {command, launched("-n 1", command)}) {
    EXPECT_THAT(on_terminal(arguments, {}), has_bar);
    EXPECT_THAT(on_terminal(arguments, {{"OMPI_COMM_WORLD_RANK", "0"}}), is_plain);
    EXPECT_THAT(on_terminal(arguments, {{"SLURM_STEP_ID", "0"}}), is_plain);
    EXPECT_THAT(on_terminal(arguments, {{"SLURM_STEP_ID", "0"}, {"SLURM_PTY_PORT", "1"}}), has_bar);
  }
}

}  // namespace
}  // namespace lockstep::testing
