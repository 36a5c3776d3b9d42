#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/ioctl.h>

#include "helpers.h"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// A launcher whose standard output and error are a terminal of 80 columns.
class OnTerminal {
 public:
  explicit OnTerminal(std::vector<std::string> argv)
      : terminal_(open_terminal()),
        launcher_(in_shell(R"(exec "$@" >"$TERMINAL" 2>&1)", std::move(argv)),
                  {{"TERMINAL", ptsname(terminal_)}}) {}
  OnTerminal(const OnTerminal&) = delete;
  OnTerminal& operator=(const OnTerminal&) = delete;
  ~OnTerminal() { close(terminal_); }

  /// All the bytes that the terminal has received.
  const std::string& received() {
    for (char byte = 0; read(terminal_, &byte, 1) == 1;) received_ += byte;
    return received_;
  }
  bool shows(const std::string& text) {
    return eventually([&] { return received().find(text) != std::string::npos; });
  }
  const std::string& finish() {
    EXPECT_EQ(launcher_.wait().status, 0);
    return received();
  }
  void resize(uint16_t columns) {
    set_width(terminal_, columns);
    launcher_.signal(SIGWINCH);
  }

 private:
  static void set_width(int terminal, uint16_t columns) {
    const winsize size = {24, columns, 0, 0};
    ioctl(terminal, TIOCSWINSZ, &size);
  }
  static int open_terminal() {
    const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (terminal < 0 || unlockpt(terminal) != 0) throw std::runtime_error("no pseudo-terminal");
    set_width(terminal, 80);
    return terminal;
  }

  int terminal_;
  Subprocess launcher_;
  std::string received_;
};

TEST(Output, KeepsTheStreamsApartAndAnUnfinishedLine) {
  const Finished result = run(launch_script(1, R"(printf 'a\n\nb'; printf 'c\nd' >&2)"));
  EXPECT_EQ(result.out, "[rank 0] a\n[rank 0] \n[rank 0] b\n");
  EXPECT_EQ(result.err, "[rank 0] c\n[rank 0] d\n");
}

TEST(Output, KeepsLinesWholeAndInOrderForASlowReader) {
  // Each line is written in two parts, and both streams end up in one pipe that fills.
  const std::string padding(300, 'x');
  const std::string script = "for i in $(seq 300); do printf '%s ' $i; printf '%s ' $i >&2; " +
                             ("echo $RANK out " + padding + "; echo $RANK err >&2; done");
  const Finished result =
      run(in_shell(R"("$@" 2>&1 | (sleep 0.5; cat))", launch_script(3, script)));
  std::map<std::string, int> counts;
  for (const std::string& line : lines_of(result.out)) {
    const std::string rank = line.substr(6, 1);
    const std::string rest =
        fmt::format("{} {}", rank, line.ends_with("err") ? "err" : "out " + padding);
    ASSERT_EQ(line, fmt::format("[rank {}] {} {}", rank, ++counts[rest], rest));
  }
  EXPECT_EQ(counts.size(), 6U);
  for (const auto& [stream, count] : counts) EXPECT_EQ(count, 300);
}

TEST(Output, CutsAnEndlessLineBetweenCharacters) {
  const TempFolder folder;
  std::string text;
  for (int i = 0; i < 50000; ++i) text += "\xe2\x96\x88";
  write_file(folder / "text", text);
  const Finished result = run(launch_script(1, R"(cat "$FILE")"), {{"FILE", folder / "text"}});
  std::string joined;
  for (const std::string& line : lines_of(result.out)) {
    EXPECT_TRUE(line.starts_with("[rank 0] \xe2"));
    EXPECT_LT(line.size(), 66000U);
    joined += line.substr(9);
  }
  EXPECT_TRUE(joined == text);
}

TEST(Output, TurnsCarriageReturnsIntoLinesInALog) {
  const Finished result = run(launch_script(1, R"([ -t 1 ] || printf '\r1%%\r2%%\r\n\r\ndone\r')"));
  EXPECT_THAT(lines_of(result.out),
              ElementsAre("[rank 0] 1%", "[rank 0] 2%", "[rank 0] ", "[rank 0] done"));
}

TEST(Output, ReportsAFullDisk) {
  const Finished result = run(in_shell(R"("$@" >/dev/full)", launch_script(1, "echo lost")));
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.last_error_line(), HasSubstr("standard output: No space left"));
}

TEST(Terminal, GivesRanksTheWidthThatTheLabelLeaves) {
  OnTerminal terminal(launch_script(1, "while stty size <&1; do sleep 0.05; done"));
  EXPECT_TRUE(terminal.shows("[rank 0] 24 71\r\n"));
  terminal.resize(120);
  EXPECT_TRUE(terminal.shows("[rank 0] 24 111\r\n"));
}

TEST(Terminal, ShowsABarAtOnceAndErasesItBeforeAnotherRanksLine) {
  const TempFolder folder;
  const std::string script = R"(
      [ $RANK = 1 ] || printf 'a long bar\033[K\r'
      until [ -e "$1" ]; do sleep 0.01; done
      [ $RANK = 0 ] || echo note >&2)";
  std::vector<std::string> argv = launch_script(2, script);
  argv.insert(argv.end(), {"sh", folder / "seen"});
  OnTerminal terminal(argv);
  ASSERT_TRUE(terminal.shows("bar"));
  write_file(folder / "seen", "");
  EXPECT_EQ(terminal.finish(), "[rank 0] a long bar\x1b[K\r\x1b[K[rank 1] note\r\n");
}

TEST(Terminal, LeavesNoBarBehind) {
  EXPECT_EQ(OnTerminal(launch_script(1, R"(printf 'bar\r')")).finish(),
            "[rank 0] bar\x1b[K\r\x1b[K");
  EXPECT_EQ(OnTerminal(launch_script(1, R"(printf 'bar\033[K\r\033[K')")).finish(),
            "[rank 0] bar\x1b[K\r\x1b[K");
}

TEST(Terminal, KeepsALineThatEndsWithReturnAndNewline) {
  EXPECT_TRUE(
      OnTerminal(launch_script(1, R"(printf 'kept\r\n')")).finish().ends_with("[rank 0] kept\r\n"));
}

}  // namespace
}  // namespace lockstep::testing
