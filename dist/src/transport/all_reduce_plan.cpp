#include "transport/all_reduce_plan.h"

#include <algorithm>

#include "lockstep/internal/check.h"
#include "lockstep/internal/layout.h"

namespace lockstep::dist::internal {
namespace {

using lockstep::internal::Combine;
using lockstep::internal::Merge;
using lockstep::internal::Reduction;
using Bytes = std::span<std::byte>;

/// Finishes the tree, and leaves its root in the first term.
std::vector<Merge> merges_of(const std::vector<Term>& terms, int virtual_ranks) {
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

/// Slices keep the tensor's alignment, so the last ones may be short or empty.
Bytes nth_slice(Bytes whole, size_t index, size_t slices) {
  constexpr size_t alignment = 256;
  const size_t length = (whole.size() + slices * alignment - 1) / (slices * alignment) * alignment;
  const size_t begin = std::min(index * length, whole.size());
  return whole.subspan(begin, std::min(length, whole.size() - begin));
}

Combine combine_of(ReduceOp op) {
  if (op == ReduceOp::max) return Combine::max;
  return op == ReduceOp::min ? Combine::min : Combine::add;
}

}  // namespace

std::vector<Tensor> own_terms_of(const Operation& operation) {
  std::vector<Tensor> terms = operation.earlier_terms;
  terms.push_back(operation.tensor);
  return terms;
}

std::vector<Term> terms_of(const Operation& operation, const Membership& self) {
  const int virtual_ranks = operation.virtual_ranks.value_or(self.size);
  // So every rank has a term, and two or more ranks have a merge.
  lockstep::internal::require(virtual_ranks >= self.size,
                              "all_reduce: expected at least {} virtual ranks, but got {}",
                              self.size, virtual_ranks);
  std::vector<Term> terms;
  for (int rank = 0; rank < self.size; ++rank) {
    const RankRange own = virtual_ranks_of(rank, self.size, virtual_ranks);
    for (size_t index = 0; const RankRange subtree : subtrees_in(own, virtual_ranks)) {
      terms.push_back({rank, index++, subtree});
    }
  }
  lockstep::internal::require(std::ranges::count(terms, self.rank, &Term::holder) ==
                                  std::ssize(operation.earlier_terms) + 1,
                              "the terms of rank {} do not match its virtual ranks", self.rank);
  return terms;
}

Reduction reduction_of(const Operation& operation, const std::vector<Term>& terms, Bytes result) {
  const int virtual_ranks = terms.back().ranks.end;
  const DType dtype = operation.tensor.dtype();
  return {.dtype = dtype,
          .count = static_cast<int64_t>(result.size() / size_of(dtype)),
          .combine = combine_of(operation.reduce_op),
          .merges = merges_of(terms, virtual_ranks),
          .root = terms.front().slice,
          .result = result.data(),
          .divisor = operation.reduce_op == ReduceOp::average ? virtual_ranks : 1};
}

AllReducePlan plan_all_reduce(const Operation& operation, const Membership& self, Slicing slicing) {
  const auto slice = [&](const Tensor& tensor, int owner) {
    const Bytes whole = bytes_of(tensor);
    return slicing == Slicing::none ? whole : nth_slice(whole, owner, self.size);
  };
  std::vector<Term> terms = terms_of(operation, self);
  const std::vector<Tensor> own_terms = own_terms_of(operation);

  const Bytes result = slice(operation.tensor, self.rank);
  const Tensor inbox =
      Tensor::empty({std::ssize(terms) - std::ssize(own_terms), std::ssize(result)},
                    {DType::uint8, operation.tensor.device()});
  Exchange collect;
  for (Term& term : terms) {
    if (term.holder == self.rank) {
      term.slice = slice(own_terms[term.index], self.rank).data();
    } else {
      term.slice = bytes_of(inbox).data() + collect.incoming.size() * result.size();
      collect.incoming.push_back({term.holder, {term.slice, result.size()}});
    }
  }

  Exchange hand_out;
  // Each rank starts with its neighbour, so that they do not all send to rank 0 at once.
  for (int distance = 1; distance < self.size; ++distance) {
    const int peer = (self.rank + distance) % self.size;
    for (const Tensor& term : own_terms) collect.outgoing.push_back({peer, slice(term, peer)});
    if (slicing == Slicing::none) continue;
    hand_out.outgoing.push_back({peer, result});
    hand_out.incoming.push_back({peer, slice(operation.tensor, peer)});
  }

  return {inbox, std::move(collect), reduction_of(operation, terms, result), std::move(hand_out)};
}

Bytes bytes_of(const Tensor& tensor) {
  return {const_cast<std::byte*>(lockstep::internal::TensorAccess::bytes(tensor)), tensor.nbytes()};
}

}  // namespace lockstep::dist::internal
