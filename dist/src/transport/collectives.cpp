#include "transport/collectives.h"

#include <cstring>
#include <vector>

#include "transport/shared_all_reduce.h"
#include "transport/tree_reduce.h"

namespace lockstep::dist::internal {
namespace {

using Bytes = std::span<std::byte>;

/// Up to this many bytes from all peers, one round of whole tensors beats two rounds of slices.
constexpr size_t most_bytes_for_one_round = size_t{256} << 10;
/// The same where ranks share memory, and a round costs little.
constexpr size_t most_bytes_for_one_shared_round = size_t{8} << 10;

class Collectives {
 public:
  Collectives(const Membership& membership, Transport& transport, Channel channel,
              const Deadline& deadline)
      : rank_(membership.rank),
        size_(membership.size),
        transport_(transport),
        channel_(channel),
        deadline_(deadline) {}

  void all_reduce(const Operation& operation) {
    const size_t bytes_from_peers = operation.tensor.nbytes() * (size_ - 1);
    if (transport_.shares_memory() && bytes_from_peers > most_bytes_for_one_shared_round)
      return shared_all_reduce(operation, {rank_, size_}, transport_, [this] { barrier(); });

    const bool is_small = bytes_from_peers <= most_bytes_for_one_round;
    const AllReducePlan plan =
        plan_all_reduce(operation, {rank_, size_}, is_small ? Slicing::none : Slicing::by_rank);
    run(plan.collect);
    tree_reduce(plan.reduction);
    run(plan.hand_out);
  }

  void broadcast(const Tensor& tensor, int root) {
    const Bytes bytes = bytes_of(tensor);
    exchange([&](int) { return rank_ == root ? bytes : Bytes(); },
             [&](int peer) { return peer == root ? bytes : Bytes(); });
  }

  void all_gather(const Tensor& gathered, const Tensor& tensor) {
    const Bytes own = bytes_of(tensor);
    const auto row = [&](int rank) {
      return bytes_of(gathered).subspan(rank * own.size(), own.size());
    };
    std::memmove(row(rank_).data(), own.data(), own.size());
    exchange([&](int) { return row(rank_); }, row);
  }

  void barrier() {
    std::vector<std::byte> tokens(size_);
    const auto token = [&](int rank) { return Bytes(tokens).subspan(rank, 1); };
    exchange([&](int) { return token(rank_); }, token);
  }

 private:
  /// Sends outgoing(peer) to each peer and fills incoming(peer) from it.
  template <typename Outgoing, typename Incoming>
  void exchange(const Outgoing& outgoing, const Incoming& incoming) {
    Exchange messages;
    for (int distance = 1; distance < size_; ++distance) {
      const int peer = (rank_ + distance) % size_;
      messages.outgoing.push_back({peer, outgoing(peer)});
      messages.incoming.push_back({peer, incoming(peer)});
    }
    run(messages);
  }

  void run(const Exchange& messages) {
    std::vector<std::unique_ptr<Transfer>> transfers;
    for (const Message& message : messages.incoming) {
      if (!message.bytes.empty()) transfers.push_back(transport_.receive(channel_, message));
    }
    for (const Message& message : messages.outgoing) {
      if (!message.bytes.empty()) transfers.push_back(transport_.send(channel_, message));
    }
    for (const auto& transfer : transfers) transfer->wait(deadline_);
  }

  int rank_;
  int size_;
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
