#include "lockstep/data/sampler.h"

#include <algorithm>
#include <numeric>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/errors.h"

namespace lockstep::testing {
namespace {

using data::DistributedSampler;
using data::ValidationSampler;
using ::testing::HasSubstr;
using Indices = std::vector<int64_t>;
using Shards = std::vector<Indices>;

Shards shards(int64_t count, data::DistributedSamplerOptions options, int64_t epoch = 0) {
  Shards result;
  for (options.rank = 0; options.rank < options.world_size; ++options.rank) {
    const DistributedSampler sampler(count, options);
    result.push_back(sampler.indices(epoch));
    EXPECT_EQ(std::ssize(result.back()), sampler.size());
  }
  return result;
}

Indices zero_to(int64_t count) {
  Indices all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

TEST(DistributedSampler, GivesPyTorchsIndices) {
  EXPECT_EQ(shards(10, {.world_size = 3, .seed = 5}, 2),
            (Shards{{5, 4, 9, 2}, {0, 1, 6, 5}, {3, 7, 8, 0}}));
  EXPECT_EQ(shards(10, {.world_size = 3, .seed = 5, .drop_last = true}, 2),
            (Shards{{5, 4, 9}, {0, 1, 6}, {3, 7, 8}}));
}

TEST(DistributedSampler, PadsFromTheStartEvenWithFewerSamplesThanRanks) {
  EXPECT_EQ(shards(5, {.world_size = 2, .shuffle = false}), (Shards{{0, 2, 4}, {1, 3, 0}}));
  EXPECT_EQ(shards(2, {.world_size = 5, .shuffle = false}), (Shards{{0}, {1}, {0}, {1}, {0}}));
  EXPECT_EQ(shards(2, {.world_size = 3, .drop_last = true}), Shards(3));
  EXPECT_EQ(shards(0, {.world_size = 3}), Shards(3));
}

TEST(DistributedSampler, DealsOnePermutationWhateverTheWorldSize) {
  for (const int64_t count : {1, 2, 7, 64, 101}) {
    const Indices order = DistributedSampler(count, {.seed = 9}).indices(4);
    EXPECT_TRUE(std::ranges::is_permutation(order, zero_to(count)));
    for (const int world_size : {2, 3, 7}) {
      const Shards dealt = shards(count, {.world_size = world_size, .seed = 9}, 4);
      for (int64_t i = 0; i < count; ++i)
        EXPECT_EQ(dealt[i % world_size][i / world_size], order[i]);
    }
  }
}

TEST(DistributedSampler, ReshufflesEachEpoch) {
  const DistributedSampler sampler(50);
  EXPECT_NE(sampler.indices(0), sampler.indices(1));
}

TEST(ValidationSampler, DealsWholeBatches) {
  const auto shard = [](int rank) {
    return ValidationSampler(7, {.batch_size = 2, .rank = rank, .world_size = 3}).indices(0);
  };
  EXPECT_EQ(shard(0), (Indices{0, 1, 6}));
  EXPECT_EQ(shard(1), (Indices{2, 3}));
  EXPECT_EQ(shard(2), (Indices{4, 5}));
}

TEST(ValidationSampler, GivesEachSampleOnce) {
  for (const int64_t count : {0, 1, 3, 40, 41}) {
    for (const int world_size : {1, 2, 3, 7}) {
      Indices all;
      for (int rank = 0; rank < world_size; ++rank) {
        const ValidationSampler sampler(count,
                                        {.batch_size = 4, .rank = rank, .world_size = world_size});
        const Indices shard = sampler.indices(0);
        EXPECT_EQ(std::ssize(shard), sampler.size());
        all.insert(all.end(), shard.begin(), shard.end());
      }
      std::ranges::sort(all);
      EXPECT_EQ(all, zero_to(count));
    }
  }
}

TEST(Samplers, RefuseBadSettings) {
  EXPECT_THAT(error_from<InputError>([] { DistributedSampler(5, {.rank = 2, .world_size = 2}); }),
              HasSubstr("no rank 2 in a world of size 2"));
  EXPECT_THAT(error_from<InputError>([] { DistributedSampler(-1); }), HasSubstr("samples is -1"));
  EXPECT_THAT(error_from<InputError>([] { ValidationSampler(5, {.world_size = 0}); }),
              HasSubstr("world of size 0"));
  EXPECT_THAT(error_from<InputError>([] { ValidationSampler(5, {.batch_size = 0}); }),
              HasSubstr("batch size"));
}

}  // namespace
}  // namespace lockstep::testing
