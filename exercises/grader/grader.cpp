#include "grader.h"

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include <unistd.h>

#include "lockstep/tensor/cpu.h"

namespace grader {
namespace {

constexpr std::chrono::milliseconds tick(100);

Check current_check;
std::string current_case;
std::string notes;
std::string debugging_advice;
std::atomic<int> running_rank = -1;
std::atomic<int64_t> ticks_left = 0;

/// It allocates nothing, because a crash may have broken the heap.
[[noreturn]] void report(std::string_view problem, std::string_view likely_mistake,
                         std::string_view advice = {}) {
  fmt::basic_memory_buffer<char, 8192> text;
  const auto out = std::back_inserter(text);
  fmt::format_to(out, "  FAIL  {}\n        With {}:\n        ", current_check.title, current_case);
  for (const char letter : problem) {
    text.push_back(letter);
    if (letter == '\n') fmt::format_to(out, "          ");
  }
  if (!likely_mistake.empty()) fmt::format_to(out, "\n        Likely mistake: {}", likely_mistake);
  if (!advice.empty()) fmt::format_to(out, "\n        {}", advice);
  text.push_back('\n');
  std::fflush(stdout);
  std::ignore = write(STDOUT_FILENO, text.data(), text.size());
  std::_Exit(1);
}

[[noreturn]] void report_of_running_rank(std::string_view verb, std::string_view likely_mistake,
                                         std::string_view advice) {
  fmt::memory_buffer problem;
  if (running_rank < 0) {
    fmt::format_to(std::back_inserter(problem), "Your code {}.", verb);
  } else {
    fmt::format_to(std::back_inserter(problem), "Rank {} {}.", running_rank.load(), verb);
  }
  report({problem.data(), problem.size()}, likely_mistake, advice);
}

void on_crash(int signal) {
  report_of_running_rank(
      "crashed",
      signal == SIGFPE ? "a division by 0, or a % 0."
                       : "an index out of range, or a reference to something that is gone: a local "
                         "variable, a temporary, or what a lambda that runs later took by [&].",
      debugging_advice);
}

/// It counts ticks and not the clock, so that time spent halted in a debugger is free.
void watch_the_time() {
  while (ticks_left-- > 0) std::this_thread::sleep_for(tick);
  report_of_running_rank("is still running, long after it should have finished",
                         "a loop that never ends.", {});
}

}  // namespace

void begin_case(std::string description, std::chrono::seconds limit) {
  ticks_left = limit / tick;
  current_case = std::move(description);
}

void set_running_rank(int rank) {
  running_rank = rank;
  // With a stack of its own, the handler can report a full one.
  thread_local std::array<char, size_t{1} << 16> memory;
  const stack_t stack{.ss_sp = memory.data(), .ss_flags = 0, .ss_size = memory.size()};
  if (stack_t old; sigaltstack(nullptr, &old) == 0 && old.ss_flags == SS_DISABLE) {
    sigaltstack(&stack, nullptr);
  }
}

void note(const std::string& line) {
  notes += fmt::format("        {}\n", line);
}

void fail(const std::string& problem, const std::string& likely_mistake) {
  report(problem, likely_mistake.empty() ? current_check.usual_mistake : likely_mistake);
}

void fail_by(const std::exception& error) {
  if (dynamic_cast<const NotWritten*>(&error) != nullptr) {
    fmt::print("  TODO  {}\n", error.what());
    std::fflush(stdout);
    std::_Exit(1);
  }
  // The exception names its own cause, which may have nothing to do with the usual one.
  const std::string& usual = current_check.usual_mistake;
  report_of_running_rank(
      fmt::format("threw \"{}\"", error.what()), {},
      usual.empty() ? "" : "If that does not explain it, the usual mistake here: " + usual);
}

std::string count_of(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace grader

int main(int /*argc*/, char** argv) {
  using namespace grader;
  debugging_advice = fmt::format("To see the line: gdb -batch -ex run -ex bt {}", argv[0]);
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  cpu::set_threads(1);
  struct sigaction action{};
  action.sa_handler = on_crash;
  action.sa_flags = SA_ONSTACK;
  for (const int signal : {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL, SIGTRAP}) {
    sigaction(signal, &action, nullptr);
  }
  set_running_rank(-1);
  begin_case("");
  std::thread(watch_the_time).detach();

  for (const Check& check : checks()) {
    current_check = check;
    try {
      check.run();
    } catch (const std::exception& error) {
      fail_by(error);
    }
    fmt::print("  ok    {}\n{}", check.title, std::exchange(notes, {}));
  }
}
