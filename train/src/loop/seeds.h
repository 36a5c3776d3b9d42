#pragma once

#include "lockstep/tensor/random.h"
#include "lockstep/train/options.h"

namespace lockstep::train {

/// The independent random streams of a run, all forked from its seed. The order is part of the
/// bits.
enum class Randomness { weights, augmentation, dropout, loss, validation, compression };

inline Rng rng_for(const Options& options, Randomness purpose) {
  return Rng(options.seed).fork(static_cast<uint64_t>(purpose));
}

/// The sampler adds the epoch to its seed, so with --seed itself, 0 would share its epochs with 1.
inline uint32_t sampler_seed(const Options& options) {
  return static_cast<uint32_t>(options.seed) * 1'000'003U;
}

}  // namespace lockstep::train
