#include "lockstep/nn/schedule.h"

#include <algorithm>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/elementary.h"

namespace lockstep::nn {

namespace elementary = internal::elementary;
using internal::require;

namespace {

/// step / steps, and 1 from there on.
double progress(int64_t step, int64_t steps) {
  return step >= steps ? 1 : static_cast<double>(step) / static_cast<double>(steps);
}

}  // namespace

Schedule constant_schedule(double lr) {
  return [lr](int64_t) { return lr; };
}

Schedule step_schedule(double lr, int64_t period, double factor) {
  require(period > 0, "step_schedule: the period must be positive, but is {}", period);
  return [=](int64_t step) {
    const int64_t drops = step / period;
    return lr * elementary::pow(factor, drops);
  };
}

Schedule multi_step_schedule(double lr, std::vector<int64_t> milestones, double factor) {
  return [lr, milestones = std::move(milestones), factor](int64_t step) {
    const int64_t drops = std::ranges::count_if(milestones, [&](int64_t at) { return at <= step; });
    return lr * elementary::pow(factor, drops);
  };
}

Schedule linear_schedule(double lr, int64_t total_steps) {
  require(total_steps > 0, "linear_schedule: the steps must be positive, but are {}", total_steps);
  return [=](int64_t step) { return lr * (1 - progress(step, total_steps)); };
}

Schedule cosine_schedule(double lr, int64_t total_steps) {
  require(total_steps > 0, "cosine_schedule: the steps must be positive, but are {}", total_steps);
  return [=](int64_t step) {
    return lr * (1 + elementary::sin_cos_pi(progress(step, total_steps)).cos) / 2;
  };
}

Schedule with_warmup(Schedule schedule, int64_t warmup_steps) {
  require(warmup_steps >= 0, "with_warmup: the steps cannot be negative, but are {}", warmup_steps);
  return [schedule = std::move(schedule), warmup_steps](int64_t step) {
    return schedule(step) * progress(step + 1, warmup_steps);
  };
}

}  // namespace lockstep::nn
