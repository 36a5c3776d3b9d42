#include "launch/signals.h"

#include <array>
#include <atomic>
#include <cerrno>
#include <string_view>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "launch/nohup.h"
#include "launch/signal_name.h"

namespace lockstep::train {
namespace {

constexpr std::array always_queued = {SIGINT, SIGTERM, SIGQUIT, SIGTSTP, SIGCHLD, SIGWINCH};

std::atomic<int> queue_writer = -1;

// A signalfd would miss the signals that go to a thread which does not block them.
void queue_signal(int signal) {
  const int earlier_error = errno;
  [[maybe_unused]] const ssize_t written = write(queue_writer, &signal, sizeof signal);
  errno = earlier_error;
}

}  // namespace

SignalQueue::SignalQueue() : queue_(open_pipe()) {
  for (const int end : {queue_.reader.get(), queue_.writer.get()}) {
    checked(fcntl(end, F_SETFL, O_NONBLOCK), "watch signals");
  }
  queue_writer = queue_.writer.get();
  struct sigaction action{};
  action.sa_handler = queue_signal;
  action.sa_flags = SA_RESTART;
  sigfillset(&action.sa_mask);  // Or a later signal might interrupt the handler, and queue first.
  for (const int signal : always_queued) sigaction(signal, &action, &earlier_actions_[signal]);
  // Under nohup, the job is meant to outlive its terminal.
  if (!keep_ignoring_hang_up()) sigaction(SIGHUP, &action, &earlier_actions_[SIGHUP]);
  std::signal(SIGPIPE, SIG_IGN);
  // Our parent may have left some blocked.
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

SignalQueue::~SignalQueue() {
  for (const auto& [signal, action] : earlier_actions_) sigaction(signal, &action, nullptr);
  queue_writer = -1;
}

std::optional<int> SignalQueue::next() const {
  int signal = 0;
  if (read(descriptor(), &signal, sizeof signal) <= 0) return std::nullopt;
  return signal;
}

void restore_default_signals() {
  for (const int signal : always_queued) std::signal(signal, SIG_DFL);
  std::signal(SIGPIPE, SIG_DFL);
}

std::string describe_signal(int signal) {
  const std::string_view name = signal_name(signal);
  if (name.empty()) return fmt::format("signal {}", signal);
  return fmt::format("signal {} ({})", signal, name);
}

}  // namespace lockstep::train
