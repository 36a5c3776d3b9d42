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

  void run(const Operation& operation) {
    const Tensor& tensor = operation.tensor;
    const bool shares_memory = transport_.shares_memory();
    if (operation.kind == Operation::Kind::all_reduce && shares_memory &&
        !travels_whole(tensor.nbytes(), self_.size, shares_memory)) {
      return shared_all_reduce(operation, self_, transport_, [this] { barrier(); });
    }
    if (operation.kind == Operation::Kind::all_gather) {
      if (tensor.numel() == 0) return;
      std::memmove(&bytes_of(operation.gathered)[self_.rank * tensor.nbytes()],
                   bytes_of(tensor).data(), tensor.nbytes());
    }
    const Plan plan = plan_collective(operation, self_, shares_memory);
    follow(plan);
    self_.state->bytes_sent += plan.bytes_to_send();
  }

  void barrier() {
    std::vector<std::byte> tokens(self_.size);
    follow(plan_small_all_gather(tokens, topology_, Slicing::whole(tokens.size(), self_.size)));
  }

 private:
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

Plan plan_collective(const Operation& operation, const Membership& self, bool shares_memory) {
  const Topology& topology = self.state->topology;
  const std::span<std::byte> tensor = bytes_of(operation.tensor);
  const Slicing slicing = Slicing::for_tensor(tensor.size(), self.size, shares_memory);
  using Kind = Operation::Kind;
  switch (operation.kind) {
    case Kind::all_reduce: return plan_all_reduce(operation, self, slicing);
    case Kind::reduce_scatter: return plan_reduce_scatter(operation, self);
    case Kind::broadcast: return plan_broadcast(tensor, operation.peer, topology, slicing);
    case Kind::all_gather: {
      if (!travels_whole(tensor.size(), self.size, shares_memory))
        return plan_large_all_gather(operation.gathered, topology);
      const std::span<std::byte> rows = bytes_of(operation.gathered);
      return plan_small_all_gather(rows, topology, Slicing::whole(rows.size(), self.size));
    }
    case Kind::barrier:
    case Kind::send:
    case Kind::receive: break;
  }
  throw Error(to_string(operation) + " is not a collective that moves a tensor");
}

void run_collective(const Operation& operation, const Membership& membership, Transport& transport,
                    const Deadline& deadline) {
  Collectives collectives(membership, transport, Channel::collective, deadline);
  operation.kind == Operation::Kind::barrier ? collectives.barrier() : collectives.run(operation);
}

void run_barrier(Channel channel, const Membership& membership, Transport& transport,
                 const Deadline& deadline) {
  Collectives(membership, transport, channel, deadline).barrier();
}

}  // namespace lockstep::dist::internal
