#include "train/plan.h"

#include <algorithm>

#include "lockstep/internal/check.h"

namespace lockstep::train {

void settle_shards(Config& config, int world_size) {
  const int shards = config.virtual_ranks.value_or(world_size);
  config.virtual_ranks = shards;
  if (shards < world_size) {
    internal::reject("--virtual-ranks {} is too few for {} ranks: each must play at least one",
                     shards, world_size);
  }
  if (config.sync_bn && shards > world_size && !config.evaluate) {
    internal::reject(
        "--sync-bn needs all virtual ranks at once, so --virtual-ranks {0} takes {0} ranks, not "
        "{1}",
        shards, world_size);
  }
  if (!config.global_batch_size) return;
  if (*config.global_batch_size % shards != 0) {
    internal::reject("--global-batch-size {} does not divide evenly among {} {}ranks",
                     *config.global_batch_size, shards, shards > world_size ? "virtual " : "");
  }
  config.batch_size = *config.global_batch_size / shards;
}

Plan make_plan(const Config& config, int shards, const data::Loader& loader) {
  if (loader.batches() == 0) {
    internal::reject(
        "--drop-last leaves nothing to train on: each rank has fewer samples than its "
        "batch of {}",
        config.batch_size);
  }
  const int64_t steps_per_epoch = (loader.batches() + config.accumulate - 1) / config.accumulate;
  const int64_t all_steps = config.epochs * steps_per_epoch;
  const int64_t first_step = config.start_epoch * steps_per_epoch;
  return {.shards = shards,
          .samples_per_shard = loader.samples(),
          .samples_per_step = config.batch_size * config.accumulate,
          .steps_per_epoch = steps_per_epoch,
          .first_step = first_step,
          .last_step = std::min(all_steps, first_step + config.max_steps.value_or(all_steps))};
}

}  // namespace lockstep::train
