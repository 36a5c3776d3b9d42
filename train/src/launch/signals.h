#pragma once

#include <csignal>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "launch/process.h"

namespace lockstep::train {

/// While one lives, the signals that concern a launcher queue up on a descriptor that poll() can
/// watch, and SIGPIPE is ignored. It works whatever threads there are, such as a GPU driver's.
class SignalQueue {
 public:
  SignalQueue();
  SignalQueue(const SignalQueue&) = delete;
  SignalQueue& operator=(const SignalQueue&) = delete;
  ~SignalQueue();

  int descriptor() const { return queue_.reader.get(); }
  /// Does not wait.
  std::optional<int> next() const;

 private:
  Channel queue_;
  std::map<int, struct sigaction> earlier_actions_;
};

/// Undoes a SignalQueue in a child, so that a forwarded signal has its usual effect.
void restore_default_signals();

/// Whether it is one of those with which a person or a scheduler ends a job.
constexpr bool asks_to_stop(int signal) {
  return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT ||
         signal == SIGUSR1 || signal == SIGUSR2;
}

/// Whether the program was started with SIGHUP ignored, as by nohup. If so, it is ignored again:
/// UCX, which some builds of Gloo bring in, sets a handler for it as it is loaded.
bool keep_ignoring_hang_up();

/// As in "SIGINT", or empty for a signal without a name. A signal handler may call it.
std::string_view signal_name(int number);
/// Such as "signal 9 (SIGKILL)".
std::string describe_signal(int signal);

}  // namespace lockstep::train
