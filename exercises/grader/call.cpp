#include "call.h"

#include <algorithm>
#include <limits>

#include "lockstep/internal/layout.h"

namespace grader {
namespace {

/// A dense tensor's elements in the order of their memory, as a transport sees them.
Tensor memory_of(const Tensor& tensor) {
  return tensor.as_strided({tensor.numel()}, {1});
}

bool same_bytes(const Tensor& a, const Tensor& b) {
  const std::byte* first = lockstep::internal::TensorAccess::bytes(a);
  return std::equal(first, first + a.nbytes(), lockstep::internal::TensorAccess::bytes(b));
}

int64_t bytes_sent_by(const dist::Operation& operation, const dist::ProcessGroup& group) {
  const auto bytes = static_cast<int64_t>(operation.tensor.nbytes());
  const int64_t peers = group.size() - 1;
  switch (operation.kind) {
    case Kind::send: return bytes;
    case Kind::all_reduce: return 2 * peers * bytes / group.size();
    case Kind::reduce_scatter: return peers * bytes / group.size();
    case Kind::all_gather: return peers * bytes;
    case Kind::broadcast: return operation.peer == group.rank() ? peers * bytes : 0;
    case Kind::receive:
    case Kind::barrier: break;
  }
  return 0;
}

Tensor reduce(const std::vector<Tensor>& terms, dist::ReduceOp op) {
  if (op == dist::ReduceOp::sum) return tree_sum(terms);
  if (op == dist::ReduceOp::average) return tree_sum(terms) / terms.size();
  Tensor extreme = terms.front();
  for (const Tensor& term : terms) {
    extreme = op == dist::ReduceOp::max ? maximum(extreme, term) : minimum(extreme, term);
  }
  return extreme;
}

Tensor result_of(const dist::Operation& operation, const std::vector<Tensor>& inputs) {
  switch (operation.kind) {
    case Kind::all_reduce:
    case Kind::reduce_scatter: return reduce(inputs, operation.reduce_op);
    case Kind::all_gather: return cat(inputs);
    case Kind::broadcast: return inputs[operation.peer];
    default: return {};
  }
}

}  // namespace

Call begin_call(const dist::Operation& operation, const dist::ProcessGroup& group) {
  Call call{.operation = operation,
            .description = to_string(operation),
            .bytes_sent = bytes_sent_by(operation, group)};
  if (operation.kind == Kind::barrier) return call;
  Tensor memory = memory_of(operation.tensor);
  // So that whoever reads it too early is found out.
  if (operation.kind == Kind::receive && is_floating(memory.dtype())) {
    memory.fill(std::numeric_limits<float>::quiet_NaN());
  }
  call.input = memory.clone();
  return call;
}

void match_message(Call& send, Call& receive) {
  if (send.input.dtype() != receive.input.dtype() || send.input.numel() != receive.input.numel()) {
    fail(fmt::format("Rank {}'s {} meets rank {}'s {}.", receive.operation.peer, send.description,
                     send.operation.peer, receive.description),
         "the two ends disagree on which chunk this is. Chunks differ in length, and a receive "
         "needs a tensor of just the length that is sent. Beware too that -1 % N is -1.");
  }
  receive.output = send.input;
  receive.round = send.round;
  send.is_matched = receive.is_matched = true;
}

void match_collective(const std::vector<Call*>& calls, int number) {
  std::vector<Tensor> inputs;
  for (const Call* call : calls) {
    if (call->description != calls[0]->description) {
      fail(
          fmt::format("The ranks disagree on collective {}, counting from 1.\n"
                      "Rank 0 calls {}.\nRank {} calls {}.",
                      number, calls[0]->description, inputs.size(), call->description));
    }
    inputs.push_back(call->input);
  }
  const Tensor result = result_of(calls[0]->operation, inputs);
  for (int64_t rank = 0; Call * call : calls) {
    const bool takes_row = call->operation.kind == Kind::reduce_scatter;
    const int64_t length = takes_row ? call->operation.gathered.numel() : 0;
    call->output = takes_row ? result.slice(0, rank * length, (rank + 1) * length) : result;
    call->is_matched = true;
    ++rank;
  }
}

void deliver(Call& call, int rank) {
  dist::Operation& operation = call.operation;
  if (call.input.defined() && !same_bytes(operation.tensor, call.input)) {
    fail(fmt::format("Rank {} wrote to the tensor of its {} before it waited for that call.", rank,
                     call.description),
         "the tensor belongs to the group until wait() returns. Wait first, and give calls that "
         "are under way together different tensors.");
  }
  if (call.output.defined()) {
    memory_of(operation.gathered.defined() ? operation.gathered : operation.tensor)
        .copy_from(call.output);
  }
  operation.tensor = operation.gathered = call.input = call.output = Tensor();
  call.is_waited_for = true;
}

Tensor tree_sum(const std::vector<Tensor>& terms) {
  std::vector<Tensor> sums = terms;
  for (size_t stride = 1; stride < sums.size(); stride *= 2) {
    for (size_t left = 0; left + stride < sums.size(); left += 2 * stride) {
      sums[left] = sums[left] + sums[left + stride];
    }
  }
  return sums.front();
}

}  // namespace grader
