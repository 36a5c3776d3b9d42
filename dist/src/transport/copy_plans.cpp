#include "transport/copy_plans.h"

namespace lockstep::dist::internal {

Plan plan_broadcast(std::span<std::byte> tensor, int root, const Topology& topology,
                    const Slicing& slicing) {
  Plan plan;
  for (const Team& team : topology.teams()) {
    Round& round = plan.rounds.emplace_back();
    for (const auto& [peer, part, extent] : slicing.routes_in(team)) {
      if (team.parts[part].contains(root)) round.receive(peer, extent.of(tensor));
    }
    if (!team.parts[team.own_part].contains(root)) continue;
    for (const Route& route : slicing.routes_out(team))
      round.send(route.peer, route.extent.of(tensor));
  }
  add_hand_out(plan, topology, slicing, tensor, root);
  return plan;
}

Plan plan_small_all_gather(std::span<std::byte> rows, const Topology& topology,
                           const Slicing& slicing) {
  const size_t row = rows.size() / topology.teams().back().ranks().size();
  const auto rows_of = [&](RankRange part) {
    return rows.subspan(part.begin * row, part.size() * row);
  };
  Plan plan;
  for (const Team& team : topology.teams()) {
    Round& round = plan.rounds.emplace_back();
    for (const auto& [peer, part, extent] : slicing.routes_in(team)) {
      if (extent.size() > 0) round.receive(peer, rows_of(team.parts[part]));
    }
    for (const Route& route : slicing.routes_out(team)) {
      if (route.extent.size() > 0) round.send(route.peer, rows_of(team.parts[team.own_part]));
    }
  }
  add_hand_out(plan, topology, slicing, rows);
  return plan;
}

Plan plan_large_all_gather(const Tensor& rows, const Topology& topology) {
  const Slicing slicing = Slicing::by_row(rows);
  const Share share = topology.teams().back().share;
  const int rank = topology.rank();
  Plan plan;
  if (share.slot != rank) {
    Round& delivery = plan.rounds.emplace_back();
    delivery.send(topology.holder_of(rank), bytes_of(rows.select(0, rank)));
    delivery.receive(share.slot, bytes_of(rows.select(0, share.slot)));
  }
  add_hand_out(plan, topology, slicing, bytes_of(rows));
  return plan;
}

}  // namespace lockstep::dist::internal
