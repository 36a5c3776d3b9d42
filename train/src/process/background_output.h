#pragma once

#include <chrono>
#include <functional>

namespace lockstep::train {

/// While it lives, threads write what goes to std::cout and std::cerr. A line is written
/// at once as long as its reader keeps up. Otherwise it waits in memory, and its printer goes on.
class BackgroundOutput {
 public:
  explicit BackgroundOutput(double timeout_of_files);
  BackgroundOutput(const BackgroundOutput&) = delete;
  BackgroundOutput& operator=(const BackgroundOutput&) = delete;
  ~BackgroundOutput();

  // Both return whether all has been written.
  /// Waits for a reader until `gives_up` holds, and for a file no longer than the timeout.
  bool finish(const std::function<bool()>& gives_up) const;
  /// Any thread may call it, at any time.
  static bool flush(std::chrono::milliseconds timeout);

 private:
  std::chrono::duration<double> timeout_of_files_;
  bool out_is_file_;
  bool err_is_file_;
};

}  // namespace lockstep::train
