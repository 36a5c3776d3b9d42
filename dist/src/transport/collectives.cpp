#include "transport/collectives.h"

#include <cstring>
#include <vector>

#include "group_state.h"
#include "transport/all_reduce_plan.h"
#include "transport/copy_plans.h"
#include "transport/shared_all_reduce.h"
#include "transport/tree_reduce.h"

namespace lockstep::dist::internal {
namespace {

class Collectives {
 public:
  Collectives(const Membership& membership, Transport& transport, Channel channel,
              const Deadline& deadline)
      : self_(membership),
        topology_(membership.state->topology),
        transport_(transport),
        channel_(channel),
        deadline_(deadline) {}

  void all_reduce(const Operation& operation) {
    if (transport_.shares_memory() && !is_small(operation.tensor))
      return shared_all_reduce(operation, self_, transport_, [this] { barrier(); });
    run(plan_all_reduce(operation, self_, slicing_of(operation.tensor)));
  }

  void reduce_scatter(const Operation& operation) { run(plan_reduce_scatter(operation, self_)); }

  void broadcast(const Tensor& tensor, int root) {
    run(plan_broadcast(bytes_of(tensor), root, topology_, slicing_of(tensor)));
  }

  void all_gather(const Tensor& gathered, const Tensor& tensor) {
    if (tensor.numel() == 0) return;
    const std::span<std::byte> rows = bytes_of(gathered);
    std::memmove(&rows[self_.rank * tensor.nbytes()], bytes_of(tensor).data(), tensor.nbytes());
    run(is_small(tensor) ? plan_small_all_gather(rows, topology_, whole(rows.size()))
                         : plan_large_all_gather(gathered, topology_));
  }

  void barrier() {
    std::vector<std::byte> tokens(self_.size);
    follow(plan_small_all_gather(tokens, topology_, whole(tokens.size())));
  }

 private:
  bool is_small(const Tensor& tensor) const {
    return travels_whole(tensor.nbytes(), self_.size, transport_.shares_memory());
  }

  Slicing whole(size_t bytes) const { return Slicing::whole(bytes, self_.size); }

  Slicing slicing_of(const Tensor& tensor) const {
    return Slicing::for_tensor(tensor.nbytes(), self_.size, transport_.shares_memory());
  }

  void run(const Plan& plan) {
    follow(plan);
    self_.state->bytes_sent += plan.bytes_to_send();
  }

  void follow(const Plan& plan) {
    for (const Round& round : plan.rounds) {
      std::vector<std::unique_ptr<Transfer>> transfers;
      transfers.reserve(round.incoming.size() + round.outgoing.size());
      for (const Message& message : round.incoming)
        transfers.push_back(transport_.receive(channel_, message));
      for (const Message& message : round.outgoing)
        transfers.push_back(transport_.send(channel_, message));
      for (const auto& transfer : transfers) transfer->wait(deadline_);
      for (const auto& reduction : round.reductions) tree_reduce(reduction);
    }
  }

  const Membership& self_;
  const Topology& topology_;
  Transport& transport_;
  Channel channel_;
  const Deadline& deadline_;
};

}  // namespace

void run_collective(const Operation& operation, const Membership& membership, Transport& transport,
                    const Deadline& deadline) {
  Collectives collectives(membership, transport, Channel::collective, deadline);
  using Kind = Operation::Kind;
  switch (operation.kind) {
    case Kind::all_reduce: return collectives.all_reduce(operation);
    case Kind::reduce_scatter: return collectives.reduce_scatter(operation);
    case Kind::broadcast: return collectives.broadcast(operation.tensor, operation.peer);
    case Kind::all_gather: return collectives.all_gather(operation.gathered, operation.tensor);
    case Kind::barrier: return collectives.barrier();
    case Kind::send:
    case Kind::receive: throw Error("a message is not a collective");
  }
}

void run_barrier(Channel channel, const Membership& membership, Transport& transport,
                 const Deadline& deadline) {
  Collectives(membership, transport, channel, deadline).barrier();
}

}  // namespace lockstep::dist::internal
