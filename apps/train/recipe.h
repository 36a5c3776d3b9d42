#pragma once

#include <memory>

#include "lockstep/dist/ddp.h"
#include "lockstep/nn/optimizers.h"
#include "lockstep/nn/schedule.h"

#include "train/config.h"

/// The objects that a config names.
namespace lockstep::train {

/// The independent random streams of a run, all forked from its seed.
enum class Randomness { weights, augmentation, dropout };

Rng rng_for(const Config& config, Randomness purpose);

/// The sampler adds the epoch to its seed, so with --seed itself, 0 would share its epochs with 1.
uint32_t sampler_seed(const Config& config);

std::unique_ptr<nn::Optimizer> make_optimizer(const Config& config, const nn::Module& model);

nn::Schedule make_schedule(const Config& config, int64_t steps_per_epoch);

dist::DdpOptions ddp_options(const Config& config);

}  // namespace lockstep::train
