#pragma once

#include <cstdint>

#include "train/config.h"

namespace lockstep::train {

/// How much training there is. It does not depend on the world size.
struct Plan {
  int shards = 1;                 ///< One for each virtual rank.
  int64_t samples_per_shard = 0;  ///< In each epoch.
  int64_t samples_per_step = 0;   ///< In each shard, in all steps but perhaps an epoch's last.
  int64_t steps_per_epoch = 0;
  int64_t first_step = 0;  ///< Those that --start-epoch leaves out.
  int64_t last_step = 0;   ///< Where --epochs or --max-steps ends the run.
};

/// Makes the virtual ranks the world size, unless they are set, and the batch size their share of
/// --global-batch-size, if that is set.
void settle_shards(Config& config, int world_size);

/// `loader` reads any one shard.
Plan make_plan(const Config& config, int shards, const data::Loader& loader);

}  // namespace lockstep::train
