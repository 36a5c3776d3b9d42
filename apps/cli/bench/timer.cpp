#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "bench/measure.h"
#include "loop/agreement.h"

namespace lockstep::cli::bench {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t least_samples = 5;
constexpr double samples_aimed_at = 20;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Quartiles lie between neighbouring samples, as in NumPy.
Timing summarize(std::vector<double> samples) {
  std::ranges::sort(samples);
  const auto quantile = [&](double share) {
    const double position = share * static_cast<double>(samples.size() - 1);
    const double below = std::floor(position);
    return std::lerp(samples[static_cast<size_t>(below)],
                     samples[static_cast<size_t>(std::ceil(position))], position - below);
  };
  return {.median = quantile(0.5),
          .lower_quartile = quantile(0.25),
          .upper_quartile = quantile(0.75),
          .min = samples.front(),
          .max = samples.back(),
          .samples = std::ssize(samples)};
}

}  // namespace

Timing time_calls(dist::ProcessGroup& group, const std::function<void()>& work,
                  const TimerOptions& options) {
  const auto time = [&](int64_t calls) {
    const Clock::time_point start = Clock::now();
    for (int64_t call = 0; call < calls; ++call) work();
    synchronize(group.device());
    return seconds_since(start);
  };
  // By their own clocks, the ranks would stop at different calls.
  const auto agreed = [&](bool opinion) {
    return train::from_rank_zero(group, static_cast<int64_t>(opinion)) != 0;
  };

  // The first call allocates and plans. Finding the length of a sample is the rest of the warm-up.
  time(1);
  int64_t calls = options.least_calls;
  while (agreed(time(calls) < options.seconds / samples_aimed_at / 2)) calls *= 2;

  std::vector<double> samples;
  const Clock::time_point start = Clock::now();
  while (agreed(samples.size() < least_samples || seconds_since(start) < options.seconds)) {
    samples.push_back(time(calls) / static_cast<double>(calls));
  }
  return summarize(std::move(samples));
}

}  // namespace lockstep::cli::bench
