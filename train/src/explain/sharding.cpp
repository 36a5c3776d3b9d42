#include "explain/sharding.h"

#include <algorithm>

#include "lockstep/train/task.h"

#include "loop/seeds.h"

namespace lockstep::train {

Sharding sharding_of(Context& run) {
  constexpr int64_t most_samples = 400;
  const int64_t epoch = std::min(run.epochs_done(), run.options().epochs - 1);
  const int64_t ranks = run.plan().virtual_ranks;
  const int64_t samples = run.data().train->size();
  const int64_t reads = ranks * run.plan().samples_per_epoch;
  Sharding sharding{epoch + 1, samples, run.plan().samples_per_epoch, run.options().batch_size,
                    std::max<int64_t>(samples - reads, 0)};
  sharding.first_samples.resize(std::min<int64_t>(ranks, most_listed));
  sharding.rank_of_sample.assign(std::min(samples, most_samples), -1);

  // The ranks take from this order in turns, and go round again at its end.
  const std::vector<int64_t> order =
      data::DistributedSampler(samples, {.seed = sampler_seed(run.options())}).indices(epoch);
  for (int64_t place = 0; place < reads; ++place) {
    const int64_t sample = order[place % samples];
    const int64_t rank = place % ranks;
    if (place >= samples) sharding.repeated.push_back(sample);
    if (place < samples && sample < most_samples) sharding.rank_of_sample[sample] = rank;
    if (rank < most_listed && place / ranks < most_listed)
      sharding.first_samples[rank].push_back(sample);
  }
  return sharding;
}

}  // namespace lockstep::train
