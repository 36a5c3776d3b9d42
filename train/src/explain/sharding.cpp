#include "explain/sharding.h"

#include <algorithm>

#include "loop/seeds.h"

namespace lockstep::train {

Sharding::Sharding(Context& run)
    : epoch_(std::min(run.epochs_done(), run.options().epochs - 1)),
      ranks_(run.plan().virtual_ranks),
      samples_per_rank_(run.plan().samples_per_epoch),
      order_(
          data::DistributedSampler(run.data().train->size(), {.seed = sampler_seed(run.options())})
              .indices(epoch_)) {}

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
