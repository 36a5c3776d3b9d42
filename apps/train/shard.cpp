#include "train/shard.h"

#include <algorithm>
#include <utility>

namespace lockstep::train {

Shard::Shard(Rank& rank, int number, int own)
    : rank_(rank),
      number_(number),
      workers_((rank.config.workers + own - 1) / own),
      image_size_(rank.card.crop),
      sampler_(
          rank.datasets.train->size(),
          {.rank = number, .world_size = rank.virtual_ranks(), .seed = sampler_seed(rank.config)}),
      loader_(make_loader()) {}

data::Loader Shard::make_loader() const {
  data::LoaderOptions options = rank_.training_loader_options();
  options.workers = workers_;
  return {*rank_.datasets.train, sampler_, std::move(options)};
}

void Shard::begin_epoch(int64_t epoch, int64_t first_batch) {
  if (std::exchange(image_size_, rank_.card.crop) != rank_.card.crop) loader_ = make_loader();
  batches_ = loader_.epoch(epoch, std::min(first_batch, loader_.batches()));
}

data::Batch Shard::next_batch() {
  std::optional<data::Batch> batch = batches_ ? batches_->next() : std::nullopt;
  if (!batch) throw Error("the epoch has fewer batches than were planned");
  rank_.bad_pictures.note(*rank_.datasets.train, *batch);
  return *std::move(batch);
}

}  // namespace lockstep::train
