#pragma once

#include <chrono>

namespace lockstep::train {

/// While it lives, threads write what goes to std::cout and std::cerr. A line is written
/// at once as long as its reader keeps up. Otherwise it waits in memory, and its printer goes on.
class BackgroundOutput {
 public:
  BackgroundOutput();
  BackgroundOutput(const BackgroundOutput&) = delete;
  BackgroundOutput& operator=(const BackgroundOutput&) = delete;
  ~BackgroundOutput();

  /// Returns whether all has been written. Any thread may call it, at any time.
  static bool flush(std::chrono::milliseconds timeout);
};

}  // namespace lockstep::train
