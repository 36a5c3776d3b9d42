#include <gmock/gmock.h>

#include "lockstep/tensor/cpu.h"
#include "lockstep/tensor/version.h"

#include "helpers.h"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

void expect_refusal(std::vector<std::string> arguments, const std::string& cause,
                    const Environment& environment = {}) {
  arguments.insert(arguments.begin(), lockstep_program);
  const Finished result = run(arguments, environment);
  EXPECT_EQ(result.status, 2) << cause;
  EXPECT_EQ(result.out, "");
  EXPECT_THAT(lines_of(result.err), ElementsAre(HasSubstr(cause)));
}

/// The errno of binding the loopback `port` and listening on it, or 0.
int error_of_listening(int port, int reuse_address) {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  if (listener < 0) return errno;
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &reuse_address, sizeof reuse_address);
  const sockaddr_in address = loopback_address(port);
  const bool ok =
      bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
      listen(listener, 1) == 0;
  const int error = ok ? 0 : errno;
  close(listener);
  return error;
}

TEST(CommandLine, PrintsHelpAndVersion) {
  EXPECT_EQ(run({lockstep_program, "--version"}).out, "lockstep " + version() + "\n");
  EXPECT_THAT(run({lockstep_program, "--help"}).out, HasSubstr("launch"));
  const Finished help = run({lockstep_program, "launch", "--help"});
  EXPECT_EQ(help.status, 0);
  EXPECT_THAT(help.out, HasSubstr("--np"));
}

TEST(CommandLine, RefusesMistakesInOneLine) {
  expect_refusal({}, "a subcommand is required");
  expect_refusal({"lunch"}, "lunch");
  expect_refusal({"launch", "--", "true"}, "is required");
  expect_refusal({"launch", "-n", "0", "--", "true"},
                 "--np: expected a whole number from 1 to 1024, but got \"0\"");
  expect_refusal({"launch", "-n", "two", "--", "true"}, "two");
  expect_refusal({"launch", "-n", "2"}, "no program to start");
  expect_refusal({"launch", "-n", "2", "--"}, "no program to start");
  expect_refusal({"launch", "--fast", "-n", "2", "--", "true"}, "unknown flag --fast");
}

TEST(CommandLine, RefusesFlagsThatDoNotFit) {
  const auto refuses = [](std::vector<std::string> flags, const std::string& cause,
                          const Environment& environment = {}) {
    flags.insert(flags.begin(), {"launch", "-n", "2"});
    flags.insert(flags.end(), {"--", "true"});
    expect_refusal(flags, cause, environment);
  };
  refuses({"--nnodes=2", "--master-addr=localhost"}, "--nnodes 2 needs --node-rank");
  refuses({"--nnodes=2", "--node-rank=1"}, "needs --master-addr or MASTER_ADDR");
  refuses({"--nnodes=2", "--node-rank=2"}, "must be below --nnodes, which is 2, but is 2");
  refuses({"--node-rank=1"}, "must be below --nnodes, which is 1");
  refuses({"--nnodes=1:4"}, "--nnodes");
  refuses({"--master-addr", ""}, "--master-addr is empty");
  refuses({"--master-port=65536"}, "--master-port");
  refuses({"--nnodes=2", "--node-rank=0"}, "MASTER_PORT must be from 1 to 65535, but is \"80x\"",
          {{"MASTER_ADDR", "localhost"}, {"MASTER_PORT", "80x"}});
  refuses({"--max-restarts=-1"}, "--max-restarts");
  refuses({"--restart-delay=1"}, "requires --max-restarts");
}

TEST(CommandLine, TakesEverySpellingOfTheRankCount) {
  for (const char* flag : {"-n2", "-n0x2", "--np=2", "--nproc-per-node=2", "--nproc_per_node=2"}) {
    const Finished result = run({lockstep_program, "launch", flag, "--", "printenv", "RANK"});
    EXPECT_THAT(lines_of(result.out), UnorderedElementsAre("[rank 0] 0", "[rank 1] 1")) << flag;
  }
}

TEST(CommandLine, LeavesTheProgramsArgumentsAlone) {
  for (const bool with_separator : {true, false}) {
    std::vector<std::string> argv = {lockstep_program, "launch", "--np", "1"};
    if (with_separator) argv.emplace_back("--");
    argv.insert(argv.end(), {"printf", "<%s>", "--save_dir", "-n", "", "a b", "$HOME;*", "[1,2]",
                             "--help", "launch", "++", "--", "--x_y"});
    EXPECT_EQ(run(argv).out,
              "[rank 0] <--save_dir><-n><><a b><$HOME;*><[1,2]><--help><launch><++><--><--x_y>\n");
  }
}

TEST(Start, NamesAProgramThatCannotRun) {
  const TempFolder folder;
  const auto expect_no_start = [](const std::string& program, const std::string& reason) {
    expect_refusal({"launch", "-n", "3", "--", program},
                   "cannot start '" + program + "': " + reason);
  };
  expect_no_start("no-such-lockstep-program", "it is not in any folder of PATH");
  expect_no_start(folder / "text", "No such file");
  write_file(folder / "text", "echo a shell ran me\n");
  expect_no_start(folder / "text", "Permission denied");
  std::filesystem::permissions(folder / "text", std::filesystem::perms::owner_all);
  expect_no_start(folder / "text", "Exec format error");
}

TEST(Start, TellsEachRankItsPlace) {
  const Finished result = run(
      launch_script(2, "echo $RANK $LOCAL_RANK $WORLD_SIZE $LOCAL_WORLD_SIZE $MASTER_ADDR $KEPT"),
      {{"KEPT", "yes"}, {"RANK", "7"}, {"MASTER_ADDR", "stale"}});
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(lines_of(result.out), UnorderedElementsAre("[rank 0] 0 0 2 2 127.0.0.1 yes",
                                                         "[rank 1] 1 1 2 2 127.0.0.1 yes"));
  EXPECT_EQ(result.err, "");
}

TEST(Start, NumbersRanksAcrossMachines) {
  const std::string script =
      "echo $RANK $LOCAL_RANK $WORLD_SIZE $LOCAL_WORLD_SIZE $MASTER_ADDR:$MASTER_PORT$LOCKSTEP_JOB";
  const Environment environment = {{"MASTER_ADDR", "localhost"}, {"MASTER_PORT", "1234"}};
  EXPECT_THAT(
      lines_of(
          run(launch_script(2, script, {"--nnodes", "3", "--node_rank", "2"}), environment).out),
      UnorderedElementsAre("[rank 4] 4 0 6 2 localhost:1234", "[rank 5] 5 1 6 2 localhost:1234"));
  EXPECT_EQ(
      run(launch_script(1, script,
                        {"--nnodes=2", "--node-rank=0", "--master_addr=::1", "--master-port=99"}),
          environment)
          .out,
      "[rank 0] 0 0 2 1 ::1:99\n");
  EXPECT_EQ(run(launch_script(1, script, {"--nnodes=2", "--node-rank=1", "--master-addr=::1"})).out,
            "[rank 1] 1 0 2 1 ::1:29500\n");
}

TEST(Start, NamesEachJobUnlessTheUserDid) {
  const auto name = [](const Environment& environment) {
    const auto lines = lines_of(run(launch_script(2, "echo $LOCKSTEP_JOB"), environment).out);
    EXPECT_EQ(lines.at(0).substr(9), lines.at(1).substr(9));
    return lines.at(0).substr(9);
  };
  EXPECT_NE(name({}), name({}));
  EXPECT_EQ(name({{"LOCKSTEP_JOB", "mine"}}), "mine");
}

TEST(Start, SharesTheCoresUnlessTheUserChose) {
  const auto threads = [](int ranks, const Environment& environment) {
    const Finished result =
        run(launch_script(ranks, "[ $RANK != 0 ] || echo $OMP_NUM_THREADS"), environment);
    return std::stoi(result.out.substr(result.out.find(']') + 1));
  };
  const int cores = cpu::available_cores();
  EXPECT_EQ(threads(1, {}), cores);
  EXPECT_EQ(threads(2, {}), std::max(1, cores / 2));
  EXPECT_EQ(threads(cores + 1, {}), 1);
  EXPECT_EQ(threads(2, {{"OMP_NUM_THREADS", "5"}}), 5);
}

TEST(Start, KeepsOnePortForRankZero) {
  const Subprocess launcher(launch_script(2, "echo $MASTER_PORT; sleep 60"));
  ASSERT_TRUE(eventually([&] { return std::ranges::count(launcher.out(), '\n') == 2; }));
  const std::vector<std::string> lines = lines_of(launcher.out());
  const int port = std::stoi(lines[0].substr(9));
  EXPECT_EQ(std::stoi(lines[1].substr(9)), port);
  EXPECT_EQ(error_of_listening(port, 0), EADDRINUSE);
  EXPECT_EQ(error_of_listening(port, 1), 0);
}

TEST(Start, WorksWithClosedStandardStreams) {
  const Finished result = run(in_shell(R"("$@" <&- >&-)", launch_script(1, "cat; echo hi >&2")));
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.err, "[rank 0] hi\n");
}

}  // namespace
}  // namespace lockstep::testing
