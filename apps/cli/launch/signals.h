#pragma once

#include <csignal>
#include <optional>
#include <string>

#include "launch/posix.h"

namespace lockstep::cli {

/// While one lives, the signals that concern a launcher queue up on a descriptor that poll() can
/// watch, and SIGPIPE is ignored.
class SignalQueue {
 public:
  SignalQueue();
  SignalQueue(const SignalQueue&) = delete;
  SignalQueue& operator=(const SignalQueue&) = delete;
  ~SignalQueue();

  int descriptor() const { return queue_.get(); }
  /// Does not wait.
  std::optional<int> next() const;

 private:
  FileDescriptor queue_;
  sigset_t earlier_mask_{};
};

/// Undoes a SignalQueue in a child, so that a forwarded signal has its usual effect.
void restore_default_signals();

/// Such as "signal 9 (SIGKILL)".
std::string describe_signal(int signal);

}  // namespace lockstep::cli
