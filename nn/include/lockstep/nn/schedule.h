#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace lockstep::nn {

/// The learning rate for a step, counted from 0. It has no state, so there is none to save:
///
///     optimizer.set_lr(schedule(step));
using Schedule = std::function<double(int64_t step)>;

Schedule constant_schedule(double lr);

/// lr x factor ^ floor(step / period)
Schedule step_schedule(double lr, int64_t period, double factor = 0.1);

/// lr x factor ^ (the number of `milestones` that the step has reached)
Schedule multi_step_schedule(double lr, std::vector<int64_t> milestones, double factor = 0.1);

/// lr x (1 - step / total_steps), and 0 from there on.
Schedule linear_schedule(double lr, int64_t total_steps);

/// lr x (1 + cos(pi step / total_steps)) / 2, and 0 from there on.
Schedule cosine_schedule(double lr, int64_t total_steps);

/// `schedule` x (step + 1) / warmup_steps at first, then `schedule` itself.
Schedule with_warmup(Schedule schedule, int64_t warmup_steps);

}  // namespace lockstep::nn
