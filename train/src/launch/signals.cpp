#include "launch/signals.h"

#include <array>
#include <string_view>

#include <fmt/format.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "launch/nohup.h"
#include "launch/signal_name.h"

namespace lockstep::train {
namespace {

constexpr std::array always_queued = {SIGINT, SIGTERM, SIGQUIT, SIGTSTP, SIGCHLD, SIGWINCH};

}  // namespace

SignalQueue::SignalQueue() {
  sigset_t queued;
  sigemptyset(&queued);
  for (const int signal : always_queued) sigaddset(&queued, signal);
  // Under nohup, the job is meant to outlive its terminal.
  if (!keep_ignoring_hang_up()) sigaddset(&queued, SIGHUP);
  queue_ =
      FileDescriptor(checked(signalfd(-1, &queued, SFD_NONBLOCK | SFD_CLOEXEC), "watch signals"));
  sigprocmask(SIG_BLOCK, &queued, &earlier_mask_);
  std::signal(SIGPIPE, SIG_IGN);
  // If our parent left it ignored, the kernel would discard the ranks' exit statuses.
  std::signal(SIGCHLD, SIG_DFL);
}

SignalQueue::~SignalQueue() {
  // A signal that came too late to matter must not end the launcher before its last line.
  while (next()) {
  }
  sigprocmask(SIG_SETMASK, &earlier_mask_, nullptr);
}

std::optional<int> SignalQueue::next() const {
  signalfd_siginfo info{};
  if (read(queue_.get(), &info, sizeof info) <= 0) return std::nullopt;
  return static_cast<int>(info.ssi_signo);
}

void restore_default_signals() {
  for (const int signal : always_queued) std::signal(signal, SIG_DFL);
  std::signal(SIGPIPE, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

std::string describe_signal(int signal) {
  const std::string_view name = signal_name(signal);
  if (name.empty()) return fmt::format("signal {}", signal);
  return fmt::format("signal {} ({})", signal, name);
}

}  // namespace lockstep::train
