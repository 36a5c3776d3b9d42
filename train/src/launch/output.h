#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "launch/outcome.h"

namespace lockstep::train {

/// The terminal's code for "erase from the cursor to the end of the line".
constexpr std::string_view erase_line = "\x1b[K";

/// False if a launcher that was asked to stop would have to wait for a paused reader to say so.
bool may_print_cause(const Outcome& outcome);

/// What the user sees of a job.
enum class LaunchMode {
  labelled,  ///< Each line says which rank printed it.
  /// The job passes for a single program: its lines are bare, it outlives its reader, and it is up
  /// to the ranks what a second signal means.
  transparent,
  silent,
};

/// The launcher's standard output and error. Text waits in one queue, so that lines stay whole when
/// both go to one place, and so that a slow reader never keeps the launcher from a signal.
class Output {
 public:
  explicit Output(LaunchMode mode) : mode_(mode) {}

  void print_line(int fd, const std::string& text);
  /// Shows `text` on the terminal `fd`, until the next line or status replaces it.
  void show_status(int fd, const std::string& text);
  void clear_status();
  /// Undoes the "^C" that a terminal echoes, which would shift the next line or status.
  void erase_echo();

  /// The descriptor that the oldest text waits for, or -1 if all is written.
  int waiting_for() const { return queue_.empty() ? -1 : queue_.front().fd; }
  /// Whether so much is waiting that no more should be taken.
  bool is_full() const { return queued_bytes_ >= size_t{16} << 20; }
  /// Writes no more than that descriptor takes at once. Call it when poll() says that it is ready.
  void write_some();
  /// Set by the first write that fails.
  const std::optional<Outcome>& failure() const { return failure_; }

 private:
  struct Text {
    int fd = -1;
    std::string bytes;
    size_t written = 0;
  };

  void enqueue(int fd, std::string_view bytes);
  void drop_oldest();

  LaunchMode mode_;
  std::deque<Text> queue_;
  size_t queued_bytes_ = 0;
  std::optional<int> status_fd_;
  std::optional<Outcome> failure_;
};

}  // namespace lockstep::train
