#include "transport/collectives.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "lockstep/internal/layout.h"

#include "transport/tree_reduce.h"

namespace lockstep::dist::internal {
namespace {

using Bytes = std::span<std::byte>;

/// Up to this many bytes from all peers, one round of whole tensors beats two rounds of slices.
constexpr size_t most_bytes_for_one_round = size_t{256} << 10;

class Collectives {
 public:
  Collectives(const Membership& membership, Transport& transport, Channel channel,
              const Deadline& deadline)
      : rank_(membership.rank),
        size_(membership.size),
        transport_(transport),
        channel_(channel),
        deadline_(deadline) {}

  /// Each rank is in charge of one slice. It collects that slice from everyone, adds the terms in
  /// the fixed order, and hands the result to everyone. A rank sends 2 (N - 1) / N of the tensor,
  /// as in a ring, but a ring would add each slice in a different order.
  void all_reduce(const Tensor& tensor, ReduceOp op) {
    const Bytes whole = bytes_of(tensor);
    if (whole.size() * (size_ - 1) <= most_bytes_for_one_round) {
      reduce_own_part([&](int) { return whole; }, tensor.dtype(), op);
      return;
    }
    const auto slice = [&](int rank) {
      const size_t element = size_of(tensor.dtype());
      const size_t begin = tensor.numel() * rank / size_;
      const size_t end = tensor.numel() * (rank + 1) / size_;
      return whole.subspan(begin * element, (end - begin) * element);
    };
    reduce_own_part(slice, tensor.dtype(), op);
    exchange([&](int) { return slice(rank_); }, slice);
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
    all_gather(Tensor::empty({size_}, {.dtype = DType::uint8}),
               Tensor::zeros({}, {.dtype = DType::uint8}));
  }

 private:
  /// Gives each peer its part_of(peer), and replaces our own part by its reduction over all ranks.
  template <typename PartOf>
  void reduce_own_part(const PartOf& part_of, DType dtype, ReduceOp op) {
    const Bytes own = part_of(rank_);
    const Tensor inbox = Tensor::empty({size_ - 1, std::ssize(own)}, {.dtype = DType::uint8});
    std::vector<std::byte*> terms(size_ - 1);
    for (size_t row = 0; row < terms.size(); ++row) {
      terms[row] = bytes_of(inbox).data() + row * own.size();
    }
    terms.insert(terms.begin() + rank_, own.data());

    exchange(part_of, [&](int peer) { return Bytes(terms[peer], own.size()); });
    tree_reduce(own, terms, dtype, op);
  }

  /// Sends outgoing(peer) to each peer and fills incoming(peer) from it, all at the same time.
  template <typename Outgoing, typename Incoming>
  void exchange(const Outgoing& outgoing, const Incoming& incoming) {
    std::vector<std::unique_ptr<Transfer>> transfers;
    for (int distance = 1; distance < size_; ++distance) {
      const int peer = (rank_ + distance) % size_;
      if (const Bytes bytes = incoming(peer); !bytes.empty()) {
        transfers.push_back(transport_.receive(channel_, {peer, bytes}));
      }
      if (const Bytes bytes = outgoing(peer); !bytes.empty()) {
        transfers.push_back(transport_.send(channel_, {peer, bytes}));
      }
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
    case Kind::all_reduce: return collectives.all_reduce(operation.tensor, operation.reduce_op);
    case Kind::broadcast: return collectives.broadcast(operation.tensor, operation.peer);
    case Kind::all_gather: return collectives.all_gather(operation.gathered, operation.tensor);
    case Kind::barrier: return collectives.barrier();
    case Kind::send:
    case Kind::receive: throw Error("a message is not a collective");
  }
}

void meet_everyone(Channel channel, const Membership& membership, Transport& transport,
                   const Deadline& deadline) {
  Collectives(membership, transport, channel, deadline).barrier();
}

std::span<std::byte> bytes_of(const Tensor& tensor) {
  return {const_cast<std::byte*>(lockstep::internal::TensorAccess::bytes(tensor)), tensor.nbytes()};
}

}  // namespace lockstep::dist::internal
