#include "launch/job.h"

#include <algorithm>
#include <cerrno>

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include "lockstep/tensor/error.h"

namespace lockstep::train {
namespace {

using namespace std::chrono_literals;

/// For ranks that end at about the same moment to be seen together.
constexpr auto settling_time = 250ms;
/// For a rank that has dropped its connections to say why, and exit.
constexpr auto explaining_time = 1500ms;
/// Between asking what is left of a job to end, and killing it.
constexpr auto grace_time = 3s;
/// A signal this soon after the first is the same request: `timeout` signals us and our group.
constexpr auto echo_time = 500ms;

Outcome stopped_by(int signal) {
  return {.status = status_of_signal(signal), .cause = "stopped by " + describe_signal(signal)};
}

}  // namespace

Job::Rank::Rank(int index, const std::string& label, const std::vector<std::string>& command,
                const Variables& variables, Output& output)
    : number(index),
      out(label, STDOUT_FILENO, output),
      err(label, STDERR_FILENO, output),
      process(command, variables, out.take_writer(), err.take_writer()) {}

void Job::say(const std::string& text) {
  output_.print_line(STDERR_FILENO, "lockstep: " + text);
}

std::optional<Outcome> Job::pause(std::chrono::seconds time) {
  poll_once(0);
  poll_until([&] { return interruption().has_value(); }, time);
  if (interruption()) flush_output();
  return interruption();
}

void Job::start_rank(int number, const std::vector<std::string>& command,
                     const Variables& variables) {
  const std::string label = mode_ == LaunchMode::labelled ? fmt::format("[rank {}] ", number) : "";
  try {
    ranks_.emplace_back(number, label, command, variables, output_);
  } catch (const Error&) {
    flush_output();  // Of an earlier attempt.
    throw;
  }
}

void Job::forget_ranks() {
  ranks_.clear();
  failures_.clear();
  must_kill_ = has_failed_ = false;
}

Outcome Job::run_attempt(bool may_restart, Timeout time_limit) {
  Outcome outcome = await_outcome(time_limit);
  if (leader_has_ended()) {
    const Rank& leader = ranks_.front();
    const std::optional<Exit> exit = leader.process.exit();
    if (exit && exit->signal == 0 && exit->status == outcome.status)
      outcome.cause = leader.err.last_line();
  }
  terminate_ranks();
  close_relays();
  if (!may_restart || !deserves_restart()) flush_output();
  return outcome.status == 0 ? interruption().value_or(outcome) : outcome;
}

bool Job::deserves_restart() const {
  const auto has_bad_input = [](const Failure& f) { return f.exit.status == status_bad_input; };
  return has_failed_ && !interruption() && std::ranges::none_of(failures_, has_bad_input);
}

/// Blames before any rank is signalled, so that no death of our own making counts.
Outcome Job::await_outcome(Timeout time_limit) {
  const auto is_done = [&] { return all_ended() || leader_has_ended(); };
  poll_until([&] { return interruption() || is_done() || !failures_.empty(); }, time_limit);
  if (failures_.empty()) {
    if (is_done()) {
      poll_until([&] { return all_ended(); }, grace_time);
      return {};
    }
    if (const std::optional<Outcome> request = interruption()) return await_stop(*request);
    return {.status = status_failed,
            .cause = fmt::format("no end after {} s", time_limit.value_or(0s) / 1s)};
  }

  const auto is_explained = [&] { return !std::ranges::all_of(failures_, is_bystander); };
  poll_until([&] { return all_ended() || is_explained(); }, explaining_time);
  poll_until([&] { return all_silent(); }, settling_time);
  if (const auto stop = std::ranges::find_if(failures_, is_clean_stop); stop != failures_.end()) {
    return await_stop(stopped_by(signal_of_status(stop->exit.status)));
  }
  has_failed_ = true;
  return blame(failures_);
}

/// Gives the ranks the time to finish their step and save.
Outcome Job::await_stop(const Outcome& request) {
  // Ranks that agreed to stop get no signal from us, which one might take for an impatient second.
  poll_until([&] { return interruption() || all_ended() || leader_has_ended(); }, stop_timeout_);
  if (interruption()) {
    signal_all(stop_signal_.value_or(SIGTERM));
    // A script that wraps a rank may end at once, while the program in it saves.
    const auto is_over = [&] { return all_silent() || must_kill_ || leader_has_ended(); };
    const auto quiet_time = std::min<std::chrono::milliseconds>(echo_time, stop_timeout_);
    poll_until(is_over, quiet_time);
    if (!is_over() && stop_signal_ && mode_ == LaunchMode::labelled) {
      say(fmt::format("waiting up to {} s for the ranks to stop; Ctrl-C again kills them",
                      stop_timeout_.count()));
    }
    poll_until(is_over, stop_timeout_ - quiet_time);
  }
  if (leader_has_ended()) poll_until([&] { return all_ended(); }, grace_time);

  Outcome outcome = account_for_stop(request, failures_);
  const auto late = std::ranges::find(ranks_, false, &Rank::ended);
  if (late != ranks_.end()) {
    outcome.cause += fmt::format(
        "; rank {} was killed {}, and may not have saved", late->number,
        must_kill_ ? "at the second signal"
                   : fmt::format("after the --stop-timeout of {} s", stop_timeout_.count()));
  }
  must_kill_ = must_kill_ || late != ranks_.end() || interruption();
  return outcome;
}

void Job::terminate_ranks() {
  if (!must_kill_) signal_all(stop_signal_.value_or(SIGTERM));
  poll_until([&] { return all_silent() || must_kill_; }, grace_time);
  signal_all(SIGKILL);
  poll_until([&] { return all_silent(); }, settling_time);
}

void Job::close_relays() {
  for (Relay* relay : relays()) {
    relay->drain();
    relay->close();
  }
  output_.clear_status();
}

void Job::flush_output() {
  const auto is_flushed = [&] { return output_.waiting_for() < 0; };
  poll_until([&] { return is_flushed() || stop_signal_; });
  poll_until(is_flushed, settling_time);
}

void Job::poll_until(const std::function<bool()>& done, Timeout timeout) {
  const auto deadline = Clock::now() + timeout.value_or(0ms);
  while (!done()) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (timeout && left <= 0ms) return;
    poll_once(timeout ? static_cast<int>(left.count()) : -1);
  }
}

void Job::poll_once(int timeout_ms) {
  // Once our reader is far behind, the ranks' output stays in their pipes, which holds them back.
  // A pipe that has lost its writers is reported all the same, and read to its end.
  const int16_t events = output_.is_full() ? 0 : POLLIN;
  const std::vector<Relay*> sources = relays();
  std::vector<pollfd> watched;
  watched.reserve(sources.size() + 2);
  for (const Relay* relay : sources) watched.push_back({relay->descriptor(), events, 0});
  watched.push_back({signals_.descriptor(), POLLIN, 0});
  watched.push_back({output_.waiting_for(), POLLOUT, 0});
  if (const int ready = poll(watched.data(), watched.size(), timeout_ms); errno != EINTR) {
    checked(ready, "wait for the ranks");
  }

  if (watched.back().revents != 0) output_.write_some();
  for (size_t i = 0; i < sources.size(); ++i) {
    if (watched[i].revents != 0) sources[i]->pump();
  }
  while (const auto signal = signals_.next()) handle(*signal);
}

void Job::handle(int signal) {
  switch (signal) {
    case SIGCHLD: collect_exits(); break;
    case SIGWINCH:
      for (const Rank& rank : ranks_) rank.out.match_window();
      break;
    case SIGTSTP:  // Ctrl-Z. The ranks sleep for as long as we do.
      signal_all(SIGSTOP);
      raise(SIGSTOP);
      signal_all(SIGCONT);
      break;
    default: note_stop_signal(signal);
  }
}

void Job::note_stop_signal(int signal) {
  output_.erase_echo();
  if (!stop_signal_) {
    stop_signal_ = signal;
    stop_signal_time_ = Clock::now();
  } else if (mode_ == LaunchMode::transparent) {
    signal_all(signal);
  } else if (signal != SIGHUP && Clock::now() - stop_signal_time_ >= echo_time) {
    must_kill_ = true;  // Closing the terminal is no sign of impatience.
  }
}

void Job::collect_exits() {
  for (Rank& rank : ranks_) {
    const std::optional<Exit> exit = rank.ended ? std::nullopt : rank.process.exit();
    if (!exit) continue;
    rank.ended = true;
    rank.out.drain();
    rank.err.drain();
    if (exit->status != 0) failures_.push_back({rank.number, *exit, rank.err.last_line()});
  }
}

void Job::signal_all(int signal) const {
  for (const Rank& rank : ranks_) rank.process.signal_group(signal);
}

std::vector<Relay*> Job::relays() {
  std::vector<Relay*> all;
  for (Rank& rank : ranks_) all.insert(all.end(), {&rank.out, &rank.err});
  return all;
}

bool Job::all_ended() const {
  return std::ranges::all_of(ranks_, &Rank::ended);
}

bool Job::leader_has_ended() const {
  return mode_ == LaunchMode::transparent && ranks_.front().ended;
}

bool Job::all_silent() const {
  return std::ranges::all_of(ranks_, [](const Rank& rank) {
    return rank.ended && !rank.out.is_open() && !rank.err.is_open();
  });
}

std::optional<Outcome> Job::interruption() const {
  return stop_signal_ ? stopped_by(*stop_signal_) : output_.failure();
}

}  // namespace lockstep::train
