#include "train/stop_signal.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <ctime>

namespace lockstep::train {
namespace {

constexpr std::chrono::duration<double> period{0.2};

std::atomic<int> caught = 0;
std::atomic<int64_t> caught_at_ms = 0;

void catch_signal(int number) {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  const int64_t now_ms = now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
  if (caught == 0) {
    caught_at_ms = now_ms;
    caught = number;
  }
  // One Ctrl-C can arrive twice: from the terminal, and from a launcher that passes it on.
  if (number == SIGINT && now_ms - caught_at_ms > 1000) {
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
  }
}

}  // namespace

StopSignal::StopSignal(dist::ProcessGroup& group) : group_(group) {
  struct sigaction action{};
  action.sa_handler = catch_signal;
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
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
