#pragma once

#include <cstdint>

#include "train/config.h"

namespace lockstep::train {

/// How much training there is. It is the same on every rank.
struct Plan {
  int64_t samples_per_rank = 0;  ///< In each epoch.
  int64_t samples_per_step = 0;  ///< On each rank, in all steps but perhaps an epoch's last.
  int64_t steps_per_epoch = 0;
  int64_t steps = 0;  ///< In the whole run, after --max-steps.
};

/// Sets the batch size from --global-batch-size, if that was given.
void share_global_batch(Config& config, int ranks);

Plan make_plan(const Config& config, const data::Loader& loader);

}  // namespace lockstep::train
