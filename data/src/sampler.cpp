#include "lockstep/data/sampler.h"

#include <numeric>
#include <random>
#include <string_view>
#include <utility>

#include "lockstep/internal/check.h"

namespace lockstep::data {
namespace {

using internal::reject;

void check_shard(std::string_view sampler, int64_t count, int rank, int world_size) {
  if (count < 0) reject("{}: the number of samples is {}", sampler, count);
  if (rank < 0 || rank >= world_size) {
    reject("{}: there is no rank {} in a world of size {}", sampler, rank, world_size);
  }
}

/// torch.randperm's shuffle. std::shuffle would differ between standard libraries.
void shuffle_like_pytorch(std::vector<int64_t>& values, uint32_t seed) {
  std::mt19937 next(seed);
  for (size_t i = 0; i + 1 < values.size(); ++i) {
    std::swap(values[i], values[i + next() % (values.size() - i)]);
  }
}

}  // namespace

DistributedSampler::DistributedSampler(int64_t count, const DistributedSamplerOptions& options)
    : count_(count), options_(options) {
  check_shard("DistributedSampler", count, options.rank, options.world_size);
}

int64_t DistributedSampler::size() const {
  const bool padded = !options_.drop_last && count_ % options_.world_size != 0;
  return count_ / options_.world_size + (padded ? 1 : 0);
}

std::vector<int64_t> DistributedSampler::indices(int64_t epoch) const {
  std::vector<int64_t> order(count_);
  std::iota(order.begin(), order.end(), 0);
  if (options_.shuffle) shuffle_like_pytorch(order, static_cast<uint32_t>(options_.seed + epoch));

  // Wrapping around pads the order from its own start.
  std::vector<int64_t> shard(size());
  for (int64_t i = 0; i < std::ssize(shard); ++i) {
    shard[i] = order[(options_.rank + i * options_.world_size) % count_];
  }
  return shard;
}

ValidationSampler::ValidationSampler(int64_t count, const ValidationSamplerOptions& options) {
  check_shard("ValidationSampler", count, options.rank, options.world_size);
  if (options.batch_size < 1) {
    reject("ValidationSampler: the batch size must be at least 1, not {}", options.batch_size);
  }
  for (int64_t index = 0; index < count; ++index) {
    if (index / options.batch_size % options.world_size == options.rank) indices_.push_back(index);
  }
}

}  // namespace lockstep::data
