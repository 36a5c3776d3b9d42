#include "process/watchdog.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <iostream>
#include <mutex>
#include <utility>

#include <fmt/format.h>

#include "lockstep/internal/stall.h"

namespace lockstep::train {

std::jthread start_watchdog(double timeout, std::function<void(const std::string&)> on_timeout) {
  return std::jthread([timeout, report = std::move(on_timeout),
                       stalls = internal::StallDetector()](const std::stop_token& stop) mutable {
    constexpr int polls_per_second = 5;
    constexpr std::chrono::milliseconds interval(1000 / polls_per_second);
    // A sound disk may take a second too.
    const double limit = std::max(timeout, 1.0);
    const auto warning_at =
        static_cast<int64_t>(std::clamp(limit / 4, 1.0, 10.0) * polls_per_second);

    std::mutex mutex;
    std::condition_variable_any never;
    std::unique_lock lock(mutex);
    while (!never.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
      const std::optional<internal::Stall> stall = stalls.poll();
      if (!stall) continue;
      if (static_cast<double>(stall->polls) >= limit * polls_per_second) {
        return report(
            fmt::format("timed out after {:g} s {}; check its file system, or raise --dist-timeout",
                        limit, stall->activity));
      }
      if (stall->polls == warning_at)
        std::cerr << fmt::format("warning: stuck {}; the timeout is {:g} s\n", stall->activity,
                                 limit);
    }
  });
}

}  // namespace lockstep::train
