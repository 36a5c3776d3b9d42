#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "lockstep/dist/process_group.h"
#include "lockstep/internal/reduction.h"

#include "transport/topology.h"
#include "transport/transport.h"

namespace lockstep::dist::internal {

/// Messages that all travel at the same time, and the sums that follow them. Those to or from one
/// peer keep their order.
struct Round {
  /// Both leave out an empty message.
  void send(int peer, std::span<std::byte> bytes);
  void receive(int peer, std::span<std::byte> bytes);

  std::vector<Message> outgoing{};
  std::vector<Message> incoming{};
  std::vector<lockstep::internal::Reduction> reductions{};
};

/// One rank's part in a collective, on Gloo and on NCCL alike.
struct Plan {
  size_t bytes_to_send() const;

  std::vector<Round> rounds{};
  std::vector<Tensor> inboxes{};
};

/// The bytes of a tensor from `begin` to before `end`.
struct Extent {
  size_t size() const { return end - begin; }
  std::span<std::byte> of(std::span<std::byte> whole) const { return whole.subspan(begin, size()); }

  size_t begin;
  size_t end;
};

/// What a rank gets from a neighbour on the way up through a team, or gives to it.
struct Route {
  int peer;
  size_t part;
  Extent extent;
};

/// Whether a tensor is so small that cutting it into shares would not pay.
bool travels_whole(size_t bytes, int world_size, bool shares_memory);

/// Whether no rank can finish the collective before all have begun. The check of a call rests on
/// that, so any other is followed by a barrier.
bool acts_as_barrier(Operation::Kind kind, size_t bytes);

/// How a tensor is cut into the ranks' shares.
class Slicing {
 public:
  /// Every rank's share is the whole tensor. That takes half the rounds, and more bytes.
  static Slicing none(size_t bytes) { return {bytes, 0}; }
  /// In each team, one rank's share is the whole tensor. That takes the fewest messages in all.
  static Slicing one_piece(size_t bytes) { return {bytes, bytes}; }
  /// Shares keep the tensor's alignment, so some may be empty.
  static Slicing aligned(size_t bytes) { return {bytes, 256}; }
  static Slicing by_element(size_t bytes, size_t element_size) { return {bytes, element_size}; }
  /// For a tensor with a row for each rank: the shares among all ranks are those rows.
  static Slicing by_row(const Tensor& rows) {
    return by_element(rows.nbytes(), size_of(rows.dtype()));
  }
  /// None or one piece, whichever suits the world.
  static Slicing whole(size_t bytes, int world_size);
  /// That of an all-reduce or a broadcast on the host.
  static Slicing for_tensor(size_t bytes, int world_size, bool shares_memory);

  bool is_none() const { return unit_ == 0; }
  Extent extent_of(Share share) const;

  /// Over these, a rank collects its share in the team, from each part.
  std::vector<Route> routes_in(const Team& team) const;
  /// Over these, it gives away the rest of its share in its part.
  std::vector<Route> routes_out(const Team& team) const;

 private:
  Slicing(size_t bytes, size_t unit) : bytes_(bytes), unit_(unit) {}

  Extent overlap_of(Share a, Share b) const;

  size_t bytes_;
  size_t unit_;
};

/// The way down through the teams, after which every rank has all ranks' shares of `tensor`. The
/// `source` of a broadcast, and each part that it is in, needs none.
void add_hand_out(Plan& plan, const Topology& topology, const Slicing& slicing,
                  std::span<std::byte> tensor, int source = -1);

/// The memory of a dense tensor.
std::span<std::byte> bytes_of(const Tensor& tensor);

}  // namespace lockstep::dist::internal
