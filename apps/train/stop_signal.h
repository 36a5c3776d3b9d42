#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "lockstep/dist/process_group.h"

namespace lockstep::train {

/// While there is nothing to save, a signal ends the process with a line that names it.
void exit_on_stop_signals();

struct Stop {
  int signal;
  int rank;  ///< The first of those that got it.
};

/// Turns SIGINT, SIGTERM and SIGHUP on any rank into a wish to stop, which all ranks hear at the
/// same point of the run. A second Ctrl-C ends the process at once. The calls are collectives.
class StopSignal {
 public:
  explicit StopSignal(dist::ProcessGroup& group);

  bool ask_now();
  /// After each turn of a loop that began with ask_now(). It communicates only a few times a
  /// second.
  bool ask_now_and_then();

  const std::optional<Stop>& heard() const { return heard_; }

 private:
  using Clock = std::chrono::steady_clock;

  bool ask(int64_t wished_interval);

  dist::ProcessGroup& group_;
  std::optional<Stop> heard_;
  int64_t interval_ = 1;  ///< In calls, which unlike seconds all ranks count alike.
  int64_t calls_ = 0;
  Clock::time_point last_asked_ = Clock::now();
};

}  // namespace lockstep::train
