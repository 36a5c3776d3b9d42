#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "launch/blame.h"
#include "launch/console.h"
#include "launch/process.h"
#include "launch/relay.h"
#include "launch/signals.h"
#include "outcome.h"

namespace lockstep::cli {

/// Ranks that live and die together. One thread watches their output, their exits and our signals.
class Job {
 public:
  /// Ranks are numbered in the order that they start.
  void start_rank(const std::vector<std::string>& command, const Variables& variables);

  /// Waits until all ranks succeed, one fails or a signal comes, and then takes down what is left.
  Outcome run();

 private:
  using Timeout = std::optional<std::chrono::milliseconds>;

  struct Rank {
    Rank(int index, const std::vector<std::string>& command, const Variables& variables,
         Console& console);

    int number;
    Relay out;
    Relay err;
    Process process;
    bool ended = false;
  };

  Outcome await_outcome();
  void take_down();
  void flush_output();

  /// Handles events until `done` holds or the time is up.
  void serve_until(const std::function<bool()>& done, Timeout timeout = std::nullopt);
  void serve_once(int timeout_ms);
  void handle(int signal);
  void collect_exits();
  void signal_all(int signal) const;

  std::vector<Relay*> relays();
  bool all_ended() const;
  /// Whether the descendants that share a rank's output have ended too.
  bool all_silent() const;
  /// A reason to stop that is no rank's doing.
  std::optional<Outcome> interruption() const;

  SignalQueue signals_;
  Console console_;
  std::deque<Rank> ranks_;
  std::vector<Failure> failures_;
  std::optional<int> stop_signal_;  ///< The first one.
};

}  // namespace lockstep::cli
