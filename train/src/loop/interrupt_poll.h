#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "lockstep/train/callback.h"

namespace lockstep::train {

/// Lets all ranks learn of a signal on any of them at the same point of the run. The calls are
/// collectives, and return whether to stop.
class InterruptPoll {
 public:
  InterruptPoll(dist::ProcessGroup& group, const std::atomic<int>& signal)
      : group_(group), signal_(signal) {}

  bool poll() { return exchange(1); }
  /// After each turn of a loop that began with poll(). It communicates only a few times a second.
  bool poll_if_due();

  const std::optional<Interrupt>& interrupt() const { return interrupt_; }

 private:
  using Clock = std::chrono::steady_clock;

  bool exchange(int64_t wished_interval);

  dist::ProcessGroup& group_;
  const std::atomic<int>& signal_;
  std::optional<Interrupt> interrupt_;
  int64_t interval_ = 1;  ///< In calls, which unlike seconds all ranks count alike.
  int64_t calls_ = 0;
  Clock::time_point polled_at_ = Clock::now();
};

}  // namespace lockstep::train
