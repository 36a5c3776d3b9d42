#pragma once

#include <algorithm>
#include <chrono>

namespace lockstep::dist::internal {

using Seconds = std::chrono::duration<double>;

/// The moment at which a wait gives up.
class Deadline {
 public:
  explicit Deadline(Seconds limit) : limit_(limit) {}

  Seconds limit() const { return limit_; }
  Seconds elapsed() const { return Clock::now() - start_; }
  bool has_passed() const { return elapsed() >= limit_; }
  /// At least 1 ms, because some libraries read 0 as "for ever".
  std::chrono::milliseconds remaining() const {
    return std::max(std::chrono::ceil<std::chrono::milliseconds>(limit_ - elapsed()),
                    std::chrono::milliseconds(1));
  }

 private:
  using Clock = std::chrono::steady_clock;

  Seconds limit_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace lockstep::dist::internal
