#pragma once

#include <span>
#include <vector>

#include "transport/plan.h"

namespace lockstep::dist::internal {

/// The sum of a subtree, or the slice of it that this rank adds up.
struct Term {
  RankRange ranks;
  std::byte* slice = nullptr;
};

/// This rank's tensors, one for each subtree that it runs. Throws if they are too many or too few.
std::vector<Tensor> own_terms_of(const Operation& operation, const Membership& self);

/// Adds two or more terms that make up a subtree, and overwrites some of them. If it is the whole
/// tree, an average is divided too.
lockstep::internal::Reduction reduction_of(const Operation& operation, int virtual_ranks,
                                           std::span<const Term> terms,
                                           std::span<std::byte> result);

/// In each team, a rank collects its share of every part's terms, and adds those that the fixed
/// tree adds to each other. At the top it has its share of the sum, and hands that out.
///
/// Where each part is a subtree, a rank sends 2 (N - 1) / N of the tensor, as in a ring; but a ring
/// would add each slice in a different order.
Plan plan_all_reduce(const Operation& operation, const Membership& self, const Slicing& slicing);

/// The first half of that, with rows for shares.
Plan plan_reduce_scatter(const Operation& operation, const Membership& self);

}  // namespace lockstep::dist::internal
