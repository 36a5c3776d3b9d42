#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>
#include <utility>

namespace lockstep::dist::internal {

using Seconds = std::chrono::duration<double>;

/// The moment at which a wait gives up.
class Deadline {
 public:
  using Clock = std::chrono::steady_clock;
  /// The latest moment at which the deadlines that share it started anew.
  using Renewal = std::atomic<Clock::time_point>;

  explicit Deadline(Seconds limit, std::shared_ptr<const Renewal> renewal = nullptr)
      : limit_(limit), renewal_(std::move(renewal)) {}

  Deadline from_now() const { return Deadline(limit_, renewal_); }

  Seconds limit() const { return limit_; }
  Seconds elapsed() const {
    return Clock::now() - (renewal_ ? std::max(start_, renewal_->load()) : start_);
  }
  bool has_passed() const { return elapsed() >= limit_; }
  /// At least 1 ms, because some libraries read 0 as "for ever".
  std::chrono::milliseconds remaining() const {
    return std::max(std::chrono::ceil<std::chrono::milliseconds>(limit_ - elapsed()),
                    std::chrono::milliseconds(1));
  }

 private:
  Seconds limit_;
  std::shared_ptr<const Renewal> renewal_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace lockstep::dist::internal
