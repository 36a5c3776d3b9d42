#include "transport/plan.h"

#include <algorithm>
#include <ranges>

#include "lockstep/internal/layout.h"

namespace lockstep::dist::internal {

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
