#pragma once

#include <vector>

/// The one order in which the terms of (virtual) ranks are added: neighbours in pairs, then those
/// sums in pairs, and so on. For five it is ((0 + 1) + (2 + 3)) + 4.
///
/// A process runs a range of neighbouring virtual ranks. It may add up whole subtrees by itself,
/// but nothing else: if it has 1, 2 and 3, it hands in two terms, 1 and (2 + 3).
namespace lockstep::dist::internal {

/// The (virtual) ranks from `begin` to before `end`.
struct RankRange {
  int size() const { return end - begin; }
  bool contains(int rank) const { return begin <= rank && rank < end; }

  int begin;
  int end;
};

RankRange virtual_ranks_of(int rank, int world_size, int virtual_ranks);

/// Whether the tree adds these two neighbouring subtrees to each other.
bool are_siblings(RankRange left, RankRange right, int virtual_ranks);

/// The largest subtrees that make up `range`, in order.
std::vector<RankRange> subtrees_in(RankRange range, int virtual_ranks);

/// Those of the virtual ranks that `ranks` run.
std::vector<RankRange> subtrees_of_ranks(RankRange ranks, int world_size, int virtual_ranks);

}  // namespace lockstep::dist::internal
