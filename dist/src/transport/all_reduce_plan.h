#pragma once

#include <span>
#include <vector>

#include "lockstep/dist/process_group.h"
#include "lockstep/internal/reduction.h"

#include "transport/transport.h"
#include "tree.h"

namespace lockstep::dist::internal {

/// The sum of a subtree, which its holder hands in to an all-reduce.
struct Term {
  int holder;
  size_t index;  ///< Among the holder's terms.
  RankRange ranks;
  std::byte* slice = nullptr;  ///< The part of it that this rank adds up.
};

std::vector<Tensor> own_terms_of(const Operation& operation);

/// Those of all ranks, in order, and as yet without slices.
std::vector<Term> terms_of(const Operation& operation, const Membership& self);

/// Adds the terms' slices in the fixed tree.
lockstep::internal::Reduction reduction_of(const Operation& operation,
                                           const std::vector<Term>& terms,
                                           std::span<std::byte> result);

/// Messages that all travel at the same time. Those to or from one peer keep their order, and empty
/// ones are left out.
struct Exchange {
  std::vector<Message> outgoing{};
  std::vector<Message> incoming{};
};

/// One rank's part in an all-reduce, on Gloo and on NCCL alike.
///
/// Each rank is in charge of one slice. It collects that slice of every term, adds them in the
/// fixed tree, and hands the result to everyone. With one term each, a rank sends 2 (N - 1) / N of
/// the tensor, as in a ring; but a ring would add each slice in a different order.
struct AllReducePlan {
  Tensor inbox;
  Exchange collect;
  lockstep::internal::Reduction reduction;
  Exchange hand_out;
};

enum class Slicing {
  by_rank,
  none,  ///< Every rank collects whole terms, and has nothing to hand out.
};

AllReducePlan plan_all_reduce(const Operation& operation, const Membership& self, Slicing slicing);

/// The memory of a dense tensor.
std::span<std::byte> bytes_of(const Tensor& tensor);

}  // namespace lockstep::dist::internal
