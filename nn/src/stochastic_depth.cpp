#include "lockstep/nn/stochastic_depth.h"

#include "lockstep/autograd/ops.h"
#include "lockstep/internal/check.h"

namespace lockstep::nn {

StochasticDepth::StochasticDepth(double probability, Rng& rng)
    : probability_(probability), rng_(rng.next()) {
  internal::require(0 <= probability && probability <= 1,
                    "StochasticDepth: the probability must be from 0 to 1, but is {}", probability);
}

Variable StochasticDepth::forward(const Variable& input) {
  if (!is_training() || probability_ == 0) return input;
  const Tensor x = input.value();
  Shape samples = x.shape();
  for (int dim = 1; dim < samples.size(); ++dim) samples[dim] = 1;
  const Tensor kept = greater_equal(rand(samples, rng_, {.device = x.device()}), probability_);
  const double scale = probability_ < 1 ? 1 / (1 - probability_) : 0;
  return input * (kept.to(x.dtype()) * scale);
}

}  // namespace lockstep::nn
