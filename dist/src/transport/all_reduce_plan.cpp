#include "transport/all_reduce_plan.h"

#include <algorithm>
#include <utility>

#include "lockstep/internal/check.h"

#include "group_state.h"

namespace lockstep::dist::internal {
namespace {

using lockstep::internal::Combine;
using lockstep::internal::Merge;
using lockstep::internal::Reduction;
using Bytes = std::span<std::byte>;

/// Leaves the root of the subtree in its first term.
std::vector<Merge> merges_of(std::span<const Term> terms, int virtual_ranks) {
  std::vector<Merge> merges;
  std::vector<Term> unmerged;
  for (Term latest : terms) {
    for (; !unmerged.empty() && are_siblings(unmerged.back().ranks, latest.ranks, virtual_ranks);
         unmerged.pop_back()) {
      merges.push_back({unmerged.back().slice, latest.slice});
      latest.ranks.begin = unmerged.back().ranks.begin;
      latest.slice = unmerged.back().slice;
    }
    unmerged.push_back(latest);
  }
  return merges;
}

Combine combine_of(ReduceOp op) {
  if (op == ReduceOp::max) return Combine::max;
  return op == ReduceOp::min ? Combine::min : Combine::add;
}

/// Plans the way up through the teams.
class SumPlanner {
 public:
  SumPlanner(const Operation& operation, const Membership& self, const Slicing& slicing)
      : operation_(operation),
        world_size_(self.size),
        virtual_ranks_(operation.virtual_ranks.value_or(self.size)),
        teams_(self.state->topology.teams()),
        slicing_(slicing) {
    const std::vector<Tensor> tensors = own_terms_of(operation, self);
    for (const RankRange subtree : subtrees_of({self.rank, self.rank + 1}))
      held_.push_back({subtree, bytes_of(tensors[held_.size()]), 0});
  }

  /// `result` gets this rank's share of the sum.
  Plan plan(Bytes result) && {
    for (size_t level = 0; level < teams_.size(); ++level) {
      collect(level);
      add_subtrees(teams_[level], level + 1 == teams_.size() ? result : Bytes());
    }
    return std::move(plan_);
  }

 private:
  /// A term, with room for those of its bytes that this rank will ever add.
  struct HeldTerm {
    Bytes at(Extent extent) const { return memory.subspan(extent.begin - offset, extent.size()); }

    RankRange ranks;
    Bytes memory;
    size_t offset;  ///< Of `memory` in the whole term.
  };

  std::vector<RankRange> subtrees_of(RankRange ranks) const {
    return subtrees_of_ranks(ranks, world_size_, virtual_ranks_);
  }

  /// Where parts differ in size, a later share may reach a little beyond an earlier one.
  Extent shares_from(size_t level) const {
    Extent all = slicing_.extent_of(teams_[level].share);
    for (const Team& team : std::span(teams_).subspan(level)) {
      const Extent share = slicing_.extent_of(team.share);
      all = {std::min(all.begin, share.begin), std::max(all.end, share.end)};
    }
    return all;
  }

  std::vector<HeldTerm> make_inbox(RankRange part, Extent extent) {
    const std::vector<RankRange> subtrees = subtrees_of(part);
    const Bytes inbox = bytes_of(plan_.inboxes.emplace_back(
        Tensor::empty({static_cast<int64_t>(subtrees.size() * extent.size())},
                      {DType::uint8, operation_.tensor.device()})));
    std::vector<HeldTerm> terms;
    terms.reserve(subtrees.size());
    for (const RankRange subtree : subtrees) {
      terms.push_back(
          {subtree, inbox.subspan(terms.size() * extent.size(), extent.size()), extent.begin});
    }
    return terms;
  }

  void collect(size_t level) {
    const Team& team = teams_[level];
    std::vector<std::vector<HeldTerm>> by_part;
    for (const RankRange part : team.parts) {
      const bool is_own = by_part.size() == team.own_part;
      by_part.push_back(is_own ? held_ : make_inbox(part, shares_from(level)));
    }

    Round& round = plan_.rounds.emplace_back();
    for (const Route& route : slicing_.routes_out(team)) {
      for (const HeldTerm& term : held_) round.send(route.peer, term.at(route.extent));
    }
    for (const Route& route : slicing_.routes_in(team)) {
      for (const HeldTerm& term : by_part[route.part])
        round.receive(route.peer, term.at(route.extent));
    }
    held_.clear();
    for (const auto& terms : by_part) held_.insert(held_.end(), terms.begin(), terms.end());
  }

  /// Each sum replaces its first term, unless there is a `result`.
  void add_subtrees(const Team& team, Bytes result) {
    const Extent share = slicing_.extent_of(team.share);
    std::vector<HeldTerm> sums;
    auto next = held_.begin();
    for (const RankRange subtree : subtrees_of(team.ranks())) {
      sums.push_back({subtree, next->memory, next->offset});
      std::vector<Term> terms;
      for (; next != held_.end() && next->ranks.end <= subtree.end; ++next)
        terms.push_back({next->ranks, next->at(share).data()});
      if (terms.size() == 1 || share.size() == 0) continue;
      plan_.rounds.back().reductions.push_back(reduction_of(
          operation_, virtual_ranks_, terms, result.empty() ? sums.back().at(share) : result));
    }
    held_ = std::move(sums);
  }

  const Operation& operation_;
  int world_size_;
  int virtual_ranks_;
  const std::vector<Team>& teams_;
  Slicing slicing_;
  std::vector<HeldTerm> held_;
  Plan plan_;
};

}  // namespace

std::vector<Tensor> own_terms_of(const Operation& operation, const Membership& self) {
  const int virtual_ranks = operation.virtual_ranks.value_or(self.size);
  // So every rank has a term, and two or more ranks have a merge.
  lockstep::internal::require(virtual_ranks >= self.size,
                              "all_reduce: expected at least {} virtual ranks, but got {}",
                              self.size, virtual_ranks);
  std::vector<Tensor> terms = operation.earlier_terms;
  terms.push_back(operation.tensor);
  const RankRange own = virtual_ranks_of(self.rank, self.size, virtual_ranks);
  lockstep::internal::require(terms.size() == subtrees_in(own, virtual_ranks).size(),
                              "the terms of rank {} do not match its virtual ranks", self.rank);
  return terms;
}

Reduction reduction_of(const Operation& operation, int virtual_ranks, std::span<const Term> terms,
                       Bytes result) {
  const DType dtype = operation.tensor.dtype();
  const bool is_root = terms.back().ranks.end - terms.front().ranks.begin == virtual_ranks;
  return {.dtype = dtype,
          .count = static_cast<int64_t>(result.size() / size_of(dtype)),
          .combine = combine_of(operation.reduce_op),
          .merges = merges_of(terms, virtual_ranks),
          .root = terms.front().slice,
          .result = result.data(),
          .divisor = is_root && operation.reduce_op == ReduceOp::average ? virtual_ranks : 1};
}

Plan plan_all_reduce(const Operation& operation, const Membership& self, const Slicing& slicing) {
  const Topology& topology = self.state->topology;
  const Bytes tensor = bytes_of(operation.tensor);
  const Extent share = slicing.extent_of(topology.teams().back().share);
  Plan plan = SumPlanner(operation, self, slicing).plan(share.of(tensor));
  add_hand_out(plan, topology, slicing, tensor);
  return plan;
}

Plan plan_reduce_scatter(const Operation& operation, const Membership& self) {
  const Topology& topology = self.state->topology;
  const Slicing slicing = Slicing::by_row(operation.tensor);
  const Share share = topology.teams().back().share;
  const Bytes own_row = bytes_of(operation.gathered);
  if (share.slot == self.rank) return SumPlanner(operation, self, slicing).plan(own_row);

  const Bytes added_row = slicing.extent_of(share).of(bytes_of(operation.tensor));
  Plan plan = SumPlanner(operation, self, slicing).plan(added_row);
  Round& delivery = plan.rounds.emplace_back();
  delivery.send(share.slot, added_row);
  delivery.receive(topology.holder_of(self.rank), own_row);
  return plan;
}

}  // namespace lockstep::dist::internal
