#include "train/sharding.h"

#include <algorithm>

#include "train/recipe.h"

namespace lockstep::train {

Sharding::Sharding(const Config& config, const Plan& plan, int64_t dataset_size, int64_t epoch)
    : epoch_(epoch),
      ranks_(plan.shards),
      samples_per_rank_(plan.samples_per_shard),
      order_(
          data::DistributedSampler(dataset_size, {.seed = sampler_seed(config)}).indices(epoch)) {}

int64_t Sharding::left_out() const {
  return std::max<int64_t>(samples() - ranks_ * samples_per_rank_, 0);
}

std::vector<int64_t> Sharding::first_samples_of(int rank, int64_t count) const {
  std::vector<int64_t> first(std::min(count, samples_per_rank_));
  for (int64_t i = 0; i < std::ssize(first); ++i)
    first[i] = order_[(i * ranks_ + rank) % samples()];
  return first;
}

std::vector<Sharding::Repeat> Sharding::repeats() const {
  std::vector<Repeat> repeats;
  for (int64_t place = samples(); place < ranks_ * samples_per_rank_; ++place)
    repeats.push_back({order_[place % samples()], static_cast<int>(place % ranks_)});
  return repeats;
}

std::vector<int> Sharding::readers_of_first(int64_t count) const {
  std::vector<int> readers(std::min(count, samples()), -1);
  for (int64_t place = 0; place < samples() - left_out(); ++place) {
    if (order_[place] < count) readers[order_[place]] = static_cast<int>(place % ranks_);
  }
  return readers;
}

}  // namespace lockstep::train
