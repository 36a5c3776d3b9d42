#pragma once

#include <functional>

#include "probe_model.h"
#include "simulation.h"

// The checks that exercises 2, 4 and 5 share.

namespace grader {

/// Runs the learner's code that prepares a rank, and returns what follows each backward pass.
using SetUp = std::function<std::function<void()>(ProbeModel&, SimulatedGroup&)>;

/// On several world sizes, `steps` steps must each leave the mean of the ranks' gradients.
/// `setting` ends the description of the case.
void expect_averages(const SetUp& set_up, int steps, Usage usage, const std::string& setting = {});

/// After `set_up`, ranks that began with different models must have rank 0's.
void expect_state_of_rank_zero(const std::function<void(ProbeModel&, SimulatedGroup&)>& set_up);

}  // namespace grader
