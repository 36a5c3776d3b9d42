#include "tree.h"

#include <algorithm>
#include <cstdint>

namespace lockstep::dist::internal {

RankRange virtual_ranks_of(int rank, int world_size, int virtual_ranks) {
  const auto first_of = [&](int64_t process) {
    return static_cast<int>(process * virtual_ranks / world_size);
  };
  return {first_of(rank), first_of(rank + 1)};
}

bool are_siblings(RankRange left, RankRange right, int virtual_ranks) {
  const int parent_width = 2 * (left.end - left.begin);
  return left.begin % parent_width == 0 &&
         right.end == std::min(left.begin + parent_width, virtual_ranks);
}

std::vector<RankRange> subtrees_in(RankRange range, int virtual_ranks) {
  std::vector<RankRange> subtrees;
  for (int leaf = range.begin; leaf < range.end; ++leaf) {
    RankRange latest{leaf, leaf + 1};
    for (; !subtrees.empty() && are_siblings(subtrees.back(), latest, virtual_ranks);
         subtrees.pop_back()) {
      latest.begin = subtrees.back().begin;
    }
    subtrees.push_back(latest);
  }
  return subtrees;
}

std::vector<RankRange> subtrees_of_ranks(RankRange ranks, int world_size, int virtual_ranks) {
  return subtrees_in({virtual_ranks_of(ranks.begin, world_size, virtual_ranks).begin,
                      virtual_ranks_of(ranks.end - 1, world_size, virtual_ranks).end},
                     virtual_ranks);
}

}  // namespace lockstep::dist::internal
