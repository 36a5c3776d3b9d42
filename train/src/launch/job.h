#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "launch/blame.h"
#include "launch/outcome.h"
#include "launch/output.h"
#include "launch/process.h"
#include "launch/relay.h"
#include "launch/signals.h"

namespace lockstep::train {

/// Its two streams, and the pipe that ends it when the launcher dies.
constexpr int64_t descriptors_per_rank = 3;

/// Ranks that live and die together. One thread watches their output, their exits and our signals.
class Job {
 public:
  using Timeout = std::optional<std::chrono::milliseconds>;

  /// `stop_timeout` is how long ranks that are asked to stop may take to save their work.
  Job(const SignalQueue& signals, std::chrono::seconds stop_timeout,
      LaunchMode mode = LaunchMode::labelled)
      : signals_(signals), stop_timeout_(stop_timeout), mode_(mode), output_(mode) {}

  /// Prints a line of the launcher's own.
  void say(const std::string& text);
  /// Lets time pass before any rank starts. Returns the reason not to start them, if one comes.
  std::optional<Outcome> pause(std::chrono::seconds time);

  void start_rank(int number, const std::vector<std::string>& command, const Variables& variables);

  /// Waits until all ranks succeed, one fails, a signal comes or the time is up, and then takes
  /// down what is left.
  Outcome run(Timeout time_limit = std::nullopt) { return run_attempt(false, time_limit); }
  /// The same, but before a restart it does not wait until the output has been read.
  Outcome run_attempt(bool may_restart, Timeout time_limit = std::nullopt);
  /// Makes room for the ranks of the next attempt.
  void forget_ranks();
  /// After run(): whether the job failed in a way that another attempt might not.
  bool deserves_restart() const;
  /// The first signal that asked us to stop.
  std::optional<int> stop_signal() const { return stop_signal_; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Rank {
    Rank(int index, const std::string& label, const std::vector<std::string>& command,
         const Variables& variables, Output& output);

    int number;
    Relay out;
    Relay err;
    Process process;
    bool ended = false;
  };

  Outcome await_outcome(Timeout time_limit);
  Outcome await_stop(const Outcome& request);
  void terminate_ranks();
  void close_relays();
  /// Waits for a slow reader as long as it takes, unless we are asked to stop.
  void flush_output();

  /// Handles events until `done` holds or the time is up.
  void poll_until(const std::function<bool()>& done, Timeout timeout = std::nullopt);
  void poll_once(int timeout_ms);
  void handle(int signal);
  void note_stop_signal(int signal);
  void collect_exits();
  void signal_all(int signal) const;

  std::vector<Relay*> relays();
  bool all_ended() const;
  /// A transparent job ends with its first rank and in its words. The others must follow soon.
  bool leader_has_ended() const;
  /// Whether the descendants that share a rank's output have ended too.
  bool all_silent() const;
  /// A reason to stop that is no rank's doing.
  std::optional<Outcome> interruption() const;

  const SignalQueue& signals_;
  std::chrono::seconds stop_timeout_;
  LaunchMode mode_;
  Output output_;
  std::deque<Rank> ranks_;
  std::vector<Failure> failures_;
  std::optional<int> stop_signal_;
  Clock::time_point stop_signal_time_;
  bool must_kill_ = false;   ///< The ranks get no more time.
  bool has_failed_ = false;  ///< By a rank's own doing, before any request to stop.
};

}  // namespace lockstep::train
