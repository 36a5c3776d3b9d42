#pragma once

#include <functional>
#include <vector>

#include "lockstep/tensor/random.h"

namespace lockstep::internal {

/// Calls `draw` on the host with a generator that is seeded from `rng`, and gives each of its
/// `count` numbers as a scalar on `device`, without waiting for it. In a CUDA graph each replay
/// calls `draw` for its own step, so it must own what it uses, and be quick.
std::vector<Tensor> draw_on_host(Rng& rng, Device device, int count,
                                 const std::function<std::vector<float>(Rng&)>& draw);

}  // namespace lockstep::internal
