#pragma once

#include <string>

#include "launch/output.h"
#include "launch/process.h"

namespace lockstep::train {

/// Carries one output stream of one rank to ours, a labelled line at a time.
///
/// Text that ends with a carriage return, such as a progress bar, becomes the status line on a
/// terminal, and a line like any other in a log.
class Relay {
 public:
  /// `target` is STDOUT_FILENO or STDERR_FILENO. If it is a terminal, the rank gets one too for
  /// its standard output.
  Relay(std::string label, int target, Output& output);

  /// The end that the rank writes to.
  FileDescriptor take_writer() { return std::move(channel_.writer); }
  /// Readable when pump() has work.
  int descriptor() const { return channel_.reader.get(); }
  bool is_open() const { return channel_.reader.is_open(); }

  /// Passes on some of what has arrived, without waiting. False if there was nothing.
  bool pump();
  /// Passes on all that a rank which has ended can have left.
  void drain();
  /// Stops listening, and passes on a last line that has no end.
  void close();

  /// Makes the rank's terminal as wide as the real one, less the label.
  void match_window() const;
  /// The latest line that is not blank, with no label.
  const std::string& last_line() const { return last_line_; }

 private:
  void take(char byte);
  void end_line();

  std::string label_;
  int target_;
  bool to_terminal_;
  Output& output_;
  Channel channel_;
  std::string line_;
  bool after_return_ = false;  ///< `line_` was passed on, and is kept in case a newline follows.
  std::string last_line_;
};

}  // namespace lockstep::train
