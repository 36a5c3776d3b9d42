#pragma once

#include <string>
#include <vector>

#include "grader.h"

// What a call on the simulated group does to its tensors: when it starts, when the other ranks have
// started theirs, and when it is waited for.

namespace grader {

using Kind = dist::Operation::Kind;

/// One call on the group.
struct Call {
  dist::Operation operation;  ///< Its tensors are dropped once it has been waited for.
  std::string description;
  int64_t bytes_sent = 0;  ///< For a collective, what a ring would send.
  Tensor input{};          ///< A copy of the tensor's memory as the call left it.
  Tensor output{};         ///< What wait() delivers.
  int round = 0;           ///< For a message: one more than any that its sender had received.
  int earlier_waits = 0;   ///< How many calls the rank had waited for when it made this one.
  bool is_matched = false;
  bool is_waited_for = false;

  bool is_message() const {
    return operation.kind == Kind::send || operation.kind == Kind::receive;
  }
};

Call begin_call(const dist::Operation& operation, const dist::ProcessGroup& group);

void match_message(Call& send, Call& receive);
/// `calls` has that of each rank, and is the group's `number`th collective.
void match_collective(const std::vector<Call*>& calls, int number);

/// Writes the result of a matched call to its tensor.
void deliver(Call& call, int rank);

/// The engine's sum of one tensor from each rank: ((0 + 1) + (2 + 3)) + 4.
Tensor tree_sum(const std::vector<Tensor>& terms);

}  // namespace grader
