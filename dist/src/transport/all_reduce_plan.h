#pragma once

#include <span>
#include <vector>

#include "lockstep/dist/process_group.h"
#include "lockstep/internal/reduction.h"

#include "transport/transport.h"

namespace lockstep::dist::internal {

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
