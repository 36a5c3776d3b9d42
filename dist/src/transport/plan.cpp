#include "transport/plan.h"

#include <algorithm>
#include <ranges>

#include "lockstep/internal/layout.h"

namespace lockstep::dist::internal {
namespace {

/// In a larger world, the messages of all ranks cost more than the rounds that they would save.
constexpr int most_ranks_unsliced = 8;

/// A small tensor travels whole. A rank that adds it gets no more than this from its peers.
constexpr size_t most_small_bytes = size_t{32} << 10;
/// The same between two ranks, where slices save no bytes.
constexpr size_t most_small_bytes_in_pair = size_t{256} << 10;
/// The same where ranks share memory, and a round costs little.
constexpr size_t most_small_bytes_in_memory = size_t{8} << 10;

}  // namespace

void Round::send(int peer, std::span<std::byte> bytes) {
  if (!bytes.empty()) outgoing.push_back({peer, bytes});
}

void Round::receive(int peer, std::span<std::byte> bytes) {
  if (!bytes.empty()) incoming.push_back({peer, bytes});
}

size_t Plan::bytes_to_send() const {
  size_t bytes = 0;
  for (const Round& round : rounds) {
    for (const Message& message : round.outgoing) bytes += message.bytes.size();
  }
  return bytes;
}

bool travels_whole(size_t bytes, int world_size, bool shares_memory) {
  const size_t from_peers = bytes * (std::min(world_size, most_ranks_unsliced) - 1);
  if (shares_memory) return from_peers <= most_small_bytes_in_memory;
  return from_peers <= (world_size == 2 ? most_small_bytes_in_pair : most_small_bytes);
}

bool acts_as_barrier(Operation::Kind kind, size_t bytes) {
  return kind == Operation::Kind::barrier || (kind != Operation::Kind::broadcast && bytes > 0);
}

Slicing Slicing::whole(size_t bytes, int world_size) {
  return world_size <= most_ranks_unsliced ? none(bytes) : one_piece(bytes);
}

Slicing Slicing::for_tensor(size_t bytes, int world_size, bool shares_memory) {
  return travels_whole(bytes, world_size, shares_memory) ? whole(bytes, world_size)
                                                         : aligned(bytes);
}

Extent Slicing::extent_of(Share share) const {
  if (is_none()) return {0, bytes_};
  const size_t units = (bytes_ + unit_ - 1) / unit_;
  const auto start_of = [&](size_t slot) {
    return std::min(slot * units / share.slots * unit_, bytes_);
  };
  return {start_of(share.slot), start_of(share.slot + 1)};
}

Extent Slicing::overlap_of(Share a, Share b) const {
  const Extent first = extent_of(a);
  const Extent second = extent_of(b);
  return {std::max(first.begin, second.begin), std::min(first.end, second.end)};
}

// Without slices, all members of a part have the same, so one source in each other part will do.

std::vector<Route> Slicing::routes_in(const Team& team) const {
  std::vector<Route> routes;
  for (const auto& [rank, part, share] : team.sources) {
    if (!is_none() || (part != team.own_part && begins_in(team.share, share)))
      routes.push_back({rank, part, overlap_of(team.share, share)});
  }
  return routes;
}

std::vector<Route> Slicing::routes_out(const Team& team) const {
  std::vector<Route> routes;
  for (const auto& [rank, part, share] : team.targets) {
    if (!is_none() || (part != team.own_part && begins_in(share, team.share_in_part)))
      routes.push_back({rank, part, overlap_of(share, team.share_in_part)});
  }
  return routes;
}

void add_hand_out(Plan& plan, const Topology& topology, const Slicing& slicing,
                  std::span<std::byte> tensor, int source) {
  if (slicing.is_none()) return;
  for (const Team& team : std::views::reverse(topology.teams())) {
    Round& round = plan.rounds.emplace_back();
    for (const auto& [peer, part, extent] : slicing.routes_in(team)) {
      if (!team.parts[part].contains(source)) round.send(peer, extent.of(tensor));
    }
    if (team.parts[team.own_part].contains(source)) continue;
    for (const Route& route : slicing.routes_out(team))
      round.receive(route.peer, route.extent.of(tensor));
  }
}

std::span<std::byte> bytes_of(const Tensor& tensor) {
  return {const_cast<std::byte*>(lockstep::internal::TensorAccess::bytes(tensor)), tensor.nbytes()};
}

}  // namespace lockstep::dist::internal
