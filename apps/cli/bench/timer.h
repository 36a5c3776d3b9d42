#pragma once

#include <chrono>
#include <functional>

#include "lockstep/dist/process_group.h"

#include "bench/result.h"

namespace lockstep::cli::bench {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

struct TimerOptions {
  double seconds = 0;       ///< How long to go on taking samples. There are at least five.
  int64_t least_calls = 1;  ///< In each sample.
  std::function<void()> when_warm{};
};

/// A collective: warms `work` up, and times it. All ranks call it equally often. A sample is the
/// mean of several calls if they are short, and ends when the group's device has finished them.
Timing time_calls(dist::ProcessGroup& group, const std::function<void()>& work,
                  const TimerOptions& options);

/// Quartiles lie between neighbouring samples, as in NumPy.
Timing summarize(std::vector<double> samples);

}  // namespace lockstep::cli::bench
