#include "train/plan.h"

#include <algorithm>

#include "lockstep/internal/check.h"

namespace lockstep::train {

void share_global_batch(Config& config, int ranks) {
  if (!config.global_batch_size) return;
  if (*config.global_batch_size % ranks != 0) {
    internal::reject("--global-batch-size {} does not divide evenly among {} ranks",
                     *config.global_batch_size, ranks);
  }
  config.batch_size = *config.global_batch_size / ranks;
}

Plan make_plan(const Config& config, const data::Loader& loader) {
  if (loader.batches() == 0) {
    internal::reject(
        "--drop-last leaves nothing to train on: each rank has fewer samples than its "
        "batch of {}",
        config.batch_size);
  }
  const int64_t steps_per_epoch = (loader.batches() + config.accumulate - 1) / config.accumulate;
  const int64_t all_steps = config.epochs * steps_per_epoch;
  return {.samples_per_rank = loader.samples(),
          .samples_per_step = config.batch_size * config.accumulate,
          .steps_per_epoch = steps_per_epoch,
          .steps = std::min(all_steps, config.max_steps.value_or(all_steps))};
}

}  // namespace lockstep::train
