#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "grader.h"

namespace grader {
namespace {

using Indices = std::vector<int64_t>;

/// Each rank's indices, from samplers that have served no other epoch.
std::vector<Indices> shards_of(int64_t count, int ranks, int64_t epoch = 0, uint64_t seed = 7) {
  begin_case(fmt::format("{} and {}", count_of(count, "sample"), count_of(ranks, "rank")));
  std::vector<Indices> shards(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    set_running_rank(rank);
    const auto sampler = make_sampler(count, {.rank = rank, .world_size = ranks, .seed = seed});
    const int64_t size = sampler->size();
    shards[rank] = sampler->indices(epoch);
    if (size != std::ssize(shards[rank])) {
      fail(fmt::format("Rank {}'s size() is {}, but its indices() are {}.", rank, size,
                       shards[rank].size()),
           "both must be this rank's share, rounded up.");
    }
  }
  set_running_rank(-1);
  return shards;
}

void expect_equal_shares(const std::vector<Indices>& shards, int64_t count) {
  const int64_t share = divide_up(count, std::ssize(shards));
  for (int rank = 0; const Indices& shard : shards) {
    if (std::ssize(shard) != share) {
      fail(fmt::format("Rank {} reads {}, but should read {}.", rank,
                       count_of(std::ssize(shard), "sample"), share),
           std::ssize(shard) > share
               ? "the rank takes more than its share, which is count / world_size, rounded up."
               : "the order is not filled up to a multiple of the world size. A rank with fewer "
                 "samples takes fewer steps, and the others wait for it for ever.");
    }
    for (int64_t position = 0; const int64_t index : shard) {
      if (index < 0 || index >= count) {
        fail(fmt::format("Rank {}'s element {} is sample {}, which does not exist.", rank, position,
                         index),
             "a position past the end of the order must wrap around, perhaps several times.");
      }
      ++position;
    }
    ++rank;
  }
}

void expect_cover(const std::vector<Indices>& shards, int64_t count) {
  std::map<int64_t, std::vector<int>> readers;
  for (int rank = 0; rank < std::ssize(shards); ++rank) {
    for (const int64_t index : shards[rank]) readers[index].push_back(rank);
  }
  const auto& [repeated, its_readers] =
      *std::ranges::max_element(readers, {}, [](const auto& entry) { return entry.second.size(); });
  const std::string repeats =
      fmt::format("sample {} is read by the ranks {}", repeated, its_readers);
  for (int64_t index = 0; index < count; ++index) {
    if (readers.contains(index)) continue;
    const std::string problem = fmt::format("No rank reads sample {}, while {}.", index, repeats);
    if (std::ranges::any_of(shards, [](const Indices& shard) {
          return std::set(shard.begin(), shard.end()).size() < shard.size();
        })) {
      fail(problem, "the order has repeats. Shuffle by swapping, and not by drawing indices.");
    }
    if (std::ranges::count(shards, shards[0]) == std::ssize(shards)) {
      fail(problem, "all ranks take the same part of the order. Each must start at its own rank.");
    }
    fail(problem,
         "the ranks shuffle differently, so their parts overlap. The order may depend on "
         "the seed and the epoch, but not on the rank.");
  }
  if (std::ssize(its_readers) > divide_up(std::ssize(shards) * std::ssize(shards[0]), count)) {
    fail(fmt::format("The padding is uneven: {}.", repeats),
         "one sample fills all the gaps. Repeat the order from its start.");
  }
}

void check_shares(std::initializer_list<std::pair<int64_t, int>> cases) {
  for (const auto& [count, ranks] : cases) {
    const std::vector<Indices> shards = shards_of(count, ranks);
    expect_equal_shares(shards, count);
    expect_cover(shards, count);
  }
}

void check_shuffle() {
  const auto order = [](int64_t epoch, uint64_t seed) { return shards_of(100, 1, epoch, seed)[0]; };
  const auto start_of = [](const Indices& indices) {
    return fmt::format("{}, ...", fmt::join(indices.begin(), indices.begin() + 5, ", "));
  };
  const Indices first = order(0, 7);
  int64_t neighbours = 0;
  for (size_t i = 1; i < first.size(); ++i)
    neighbours += std::abs(first[i] - first[i - 1]) == 1 ? 1 : 0;
  if (neighbours > 30) {  // A shuffle leaves about 2.
    fail(fmt::format("Rank 0 reads {}", start_of(first)),
         "the samples are not shuffled: most are still beside their neighbours.");
  }
  if (order(0, 7) != first) {
    fail(fmt::format("Rank 0 reads {} and on a second try {}", start_of(first),
                     start_of(order(0, 7))),
         "the order depends on more than the seed and the epoch.");
  }
  if (order(1, 7) == first) {
    fail(fmt::format("Rank 0 reads {} in epoch 0, and the same in epoch 1.", start_of(first)),
         "the epoch is not used. In PyTorch, this is the forgotten set_epoch().");
  }
  if (order(0, 8) == first) {
    fail(fmt::format("Rank 0 reads {} with seed 7, and the same with seed 8.", start_of(first)),
         "the seed is not used.");
  }
}

void check_resume() {
  const Indices resumed = shards_of(100, 2, 2)[1];
  const auto sampler = make_sampler(100, {.rank = 1, .world_size = 2, .seed = 7});
  Indices indices;
  for (int64_t epoch = 0; epoch <= 2; ++epoch) indices = sampler->indices(epoch);
  const auto [own, other] = std::ranges::mismatch(indices, resumed);
  if (own == indices.end() || other == resumed.end()) return;
  fail(fmt::format(
      "In epoch 2, rank 1's element {} is sample {}, but {} if it skips epochs 0 and 1.",
      own - indices.begin(), *own, *other));
}

void check_dealing() {
  for (const int ranks : {2, 3, 8}) {
    const Indices order = shards_of(29, 1)[0];
    const std::vector<Indices> shards = shards_of(29, ranks);
    for (int64_t position = 0; position < ranks * std::ssize(shards[0]); ++position) {
      const int64_t index = shards[position % ranks][position / ranks];
      if (index == order[position % 29]) continue;
      fail(fmt::format("Rank {}'s element {} is sample {}. It should be sample {}, which is "
                       "element {} of what one rank alone reads.",
                       position % ranks, position / ranks, index, order[position % 29],
                       position % 29),
           position < 29 ? "" : "the padding does not repeat the order from its start.");
    }
  }
}

}  // namespace

std::vector<Check> checks() {
  return {
      {"the ranks share out the samples",
       [] { check_shares({{12, 1}, {12, 2}, {12, 3}, {840, 8}}); },
       "rank r takes the positions r, r + world_size, ... of an order of all samples."},
      {"they get equally many, whatever the count",
       [] { check_shares({{10, 3}, {101, 2}, {9, 8}, {2, 5}, {1, 3}}); },
       "a position past the end of the order must wrap around, perhaps several times."},
      {"the seed and the epoch decide the order", check_shuffle, ""},
      {"a resumed run gets the same order", check_resume,
       "the sampler keeps a generator or an order from one call to the next."},
      {"a step's samples do not depend on the world size", check_dealing,
       "each rank takes a block of the order. Deal it out like cards, one to each rank in turn."},
  };
}

}  // namespace grader
