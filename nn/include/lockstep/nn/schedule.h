#pragma once

#include <cstdint>
#include <functional>

namespace lockstep::nn {

/// The learning rate for a step, counted from 0. It has no state, so there is none to save:
///
///     optimizer.set_lr(schedule(step));
using Schedule = std::function<double(int64_t step)>;

Schedule constant_schedule(double lr);

/// lr x factor ^ floor(step / period)
Schedule step_schedule(double lr, int64_t period, double factor = 0.1);

/// lr x (1 + cos(pi step / total_steps)) / 2, and 0 from there on.
Schedule cosine_schedule(double lr, int64_t total_steps);

/// `schedule` x (step + 1) / warmup_steps at first, then `schedule` itself.
Schedule with_warmup(Schedule schedule, int64_t warmup_steps);

}  // namespace lockstep::nn
