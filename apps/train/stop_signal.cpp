#include "train/stop_signal.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <ctime>

#include <unistd.h>

#include "launch/nohup.h"
#include "launch/signal_name.h"

namespace lockstep::train {
namespace {

constexpr std::chrono::duration<double> period{0.2};

std::atomic<int> caught = 0;
std::atomic<int64_t> caught_at_ms = 0;

constexpr std::array stop_signals = {SIGINT, SIGTERM, SIGHUP};

/// The only kind of printing that a signal handler may do.
void say(std::initializer_list<std::string_view> parts) {
  std::array<char, 128> line{};
  char* end = line.data();
  for (const std::string_view part : parts) end = std::ranges::copy(part, end).out;
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), end - line.data());
}

void handle_stop_signals(void (*handler)(int)) {
  for (const int number : stop_signals) {
    if (number == SIGHUP && keep_ignoring_hang_up()) continue;
    struct sigaction action {};
    action.sa_handler = handler;
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, nullptr);
  }
}

void exit_at_once(int number) {
  say({"stopped by ", signal_name(number), ", with nothing saved\n"});
  _exit(128 + number);
}

void catch_signal(int number) {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  const int64_t now_ms = now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
  if (caught == 0) {
    caught_at_ms = now_ms;
    caught = number;
    if (number == SIGINT) say({"\nsaving after this step; Ctrl-C again quits without saving\n"});
  }
  // One Ctrl-C can arrive twice: from the terminal, and from a launcher that passes it on.
  if (number == SIGINT && now_ms - caught_at_ms > 1000) exit_at_once(number);
}

}  // namespace

void exit_on_stop_signals() {
  handle_stop_signals(exit_at_once);
}

StopSignal::StopSignal(dist::ProcessGroup& group) : group_(group) {
  handle_stop_signals(catch_signal);
}

bool StopSignal::ask_now() {
  return ask(1);
}

bool StopSignal::ask_now_and_then() {
  if (++calls_ < interval_) return false;
  const double growth = std::min(period / (Clock::now() - last_asked_), 2.0);
  return ask(std::max<int64_t>(static_cast<int64_t>(growth * static_cast<double>(calls_)), 1));
}

bool StopSignal::ask(int64_t wished_interval) {
  const Tensor all = Tensor::empty({group_.size(), 2}, {DType::int64});
  group_.all_gather(all, Tensor::from<int64_t>({caught, wished_interval})).wait();
  const std::vector<int64_t> signals = all.select(1, 0).to_vector<int64_t>();
  for (int rank = 0; rank < group_.size() && !heard_; ++rank) {
    if (signals[rank] != 0) heard_ = {static_cast<int>(signals[rank]), rank};
  }
  interval_ = std::ranges::min(all.select(1, 1).to_vector<int64_t>());
  calls_ = 0;
  last_asked_ = Clock::now();
  return heard_.has_value();
}

}  // namespace lockstep::train
