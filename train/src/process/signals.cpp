#include "process/signals.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <ctime>

#include <unistd.h>

#include "launch/signals.h"

namespace lockstep::train {
namespace {

std::atomic<int> caught = 0;
std::atomic<int64_t> caught_at_ms = 0;

constexpr std::array stop_signals = {SIGINT, SIGTERM, SIGHUP};

/// The only kind of printing that a signal handler may do.
void print_from_handler(std::initializer_list<std::string_view> parts) {
  std::array<char, 128> line{};
  char* end = line.data();
  for (const std::string_view part : parts) end = std::ranges::copy(part, end).out;
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), end - line.data());
}

void handle_stop_signals(void (*handler)(int)) {
  for (const int number : stop_signals) {
    if (number == SIGHUP && keep_ignoring_hang_up()) continue;
    struct sigaction action{};
    action.sa_handler = handler;
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, nullptr);
  }
}

void exit_at_once(int number) {
  print_from_handler({"stopped by ", signal_name(number), ", with nothing saved\n"});
  _exit(128 + number);
}

void catch_signal(int number) {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  const int64_t now_ms = now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
  if (caught == 0) {
    caught_at_ms = now_ms;
    caught = number;
    if (number == SIGINT)
      print_from_handler({"\nsaving after this step; Ctrl-C again quits without saving\n"});
  }
  // One Ctrl-C can arrive twice: from the terminal, and from a launcher that passes it on.
  if (number == SIGINT && now_ms - caught_at_ms > 1000) exit_at_once(number);
}

}  // namespace

void exit_on_stop_signals() {
  handle_stop_signals(exit_at_once);
}

const std::atomic<int>& catch_stop_signals() {
  handle_stop_signals(catch_signal);
  return caught;
}

}  // namespace lockstep::train
