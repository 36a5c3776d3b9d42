#include "train/shard.h"

#include <algorithm>

namespace lockstep::train {

Shard::Shard(const Rank& rank, int number, int own, int all)
    : number_(number),
      sampler_(rank.datasets.train->size(),
               {.rank = number, .world_size = all, .seed = sampler_seed(rank.config)}),
      loader_(*rank.datasets.train, sampler_,
              {.batch_size = rank.config.batch_size,
               .drop_last = rank.config.drop_last,
               .workers = (rank.config.workers + own - 1) / own,
               .seed = rng_for(rank.config, Randomness::augmentation).next(),
               .transform = rank.config.no_augment ? nullptr : rank.app.augmentation,
               .normalize = rank.app.normalization,
               .device = rank.group->device()}) {}

void Shard::begin_epoch(int64_t epoch, int64_t first_batch) {
  batches_ = loader_.epoch(epoch, std::min(first_batch, loader_.batches()));
}

data::Batch Shard::next_batch() {
  if (auto batch = batches_ ? batches_->next() : std::nullopt) return *batch;
  throw Error("the epoch has fewer batches than were planned");
}

}  // namespace lockstep::train
