#include "launch/job.h"

#include <algorithm>
#include <cerrno>

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

namespace lockstep::cli {
namespace {

using namespace std::chrono_literals;

/// For ranks that end at about the same moment to be seen together.
constexpr auto settling_time = 250ms;
/// For a rank that has dropped its connections to say why, and exit.
constexpr auto explaining_time = 1500ms;
/// Between asking the ranks to stop and killing them.
constexpr auto grace_time = 3s;

std::string label_of(int rank) {
  return fmt::format("[rank {}] ", rank);
}

}  // namespace

Job::Rank::Rank(int index, const std::vector<std::string>& command, const Variables& variables,
                Console& console)
    : number(index),
      out(label_of(index), STDOUT_FILENO, console),
      err(label_of(index), STDERR_FILENO, console),
      process(command, variables, out.take_writer(), err.take_writer()) {}

void Job::start_rank(const std::vector<std::string>& command, const Variables& variables) {
  ranks_.emplace_back(static_cast<int>(ranks_.size()), command, variables, console_);
}

Outcome Job::run() {
  const Outcome outcome = await_outcome();
  take_down();
  flush_output();
  return outcome.status == 0 ? interruption().value_or(outcome) : outcome;
}

/// Decides before any rank is signalled, so that no death of our own making gets the blame.
Outcome Job::await_outcome() {
  serve_until([&] { return interruption() || all_ended() || !failures_.empty(); });
  if (failures_.empty() && !all_ended()) return interruption().value_or(Outcome{});

  const auto is_explained = [&] { return !std::ranges::all_of(failures_, is_bystander); };
  serve_until([&] { return all_ended() || is_explained(); }, explaining_time);
  serve_until([&] { return all_silent(); }, settling_time);
  return failures_.empty() ? Outcome{} : blame(failures_);
}

void Job::take_down() {
  signal_all(stop_signal_.value_or(SIGTERM));
  serve_until([&] { return all_silent(); }, grace_time);
  signal_all(SIGKILL);
  serve_until([&] { return all_silent(); }, settling_time);
}

/// Waits for a slow reader as long as it takes, unless we are asked to stop.
void Job::flush_output() {
  for (Relay* relay : relays()) {
    relay->drain();
    relay->close();
  }
  console_.clear_status();
  const auto is_flushed = [&] { return console_.waiting_for() < 0; };
  serve_until([&] { return is_flushed() || stop_signal_; });
  serve_until(is_flushed, settling_time);
}

void Job::serve_until(const std::function<bool()>& done, Timeout timeout) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + timeout.value_or(0ms);
  while (!done()) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (timeout && left <= 0ms) return;
    serve_once(timeout ? static_cast<int>(left.count()) : -1);
  }
}

void Job::serve_once(int timeout_ms) {
  // While the console is behind, the ranks' output stays in their pipes, which holds them back.
  const std::vector<Relay*> sources = console_.waiting_for() < 0 ? relays() : std::vector<Relay*>();
  std::vector<pollfd> watched;
  watched.reserve(sources.size() + 2);
  for (const Relay* relay : sources) watched.push_back({relay->descriptor(), POLLIN, 0});
  watched.push_back({signals_.descriptor(), POLLIN, 0});
  watched.push_back({console_.waiting_for(), POLLOUT, 0});
  if (const int ready = poll(watched.data(), watched.size(), timeout_ms); errno != EINTR) {
    checked(ready, "wait for the ranks");
  }

  if (watched.back().revents != 0) console_.write_some();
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
    default: console_.erase_echo(); stop_signal_ = stop_signal_.value_or(signal);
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

bool Job::all_silent() const {
  return std::ranges::all_of(ranks_, [](const Rank& rank) {
    return rank.ended && !rank.out.is_open() && !rank.err.is_open();
  });
}

std::optional<Outcome> Job::interruption() const {
  if (!stop_signal_) return console_.failure();
  return Outcome{.status = status_of_signal(*stop_signal_),
                 .cause = "stopped by " + describe_signal(*stop_signal_)};
}

}  // namespace lockstep::cli
