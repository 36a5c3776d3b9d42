#include "transport/topology.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <set>
#include <utility>

namespace lockstep::dist::internal {
namespace {

/// Up to this many, one round in which all talk to each other beats several rounds of pairs.
constexpr size_t most_parts = 8;

using Units = std::span<const RankRange>;

bool overlap(Share a, Share b) {
  return begins_in(a, b) || begins_in(b, a);
}

/// Halves differ by at most a factor of three, which bounds a rank's neighbours. Within that, they
/// follow the tree of the sum, so that each hands in few terms.
std::vector<Units> parts_of(Units units) {
  std::vector<Units> parts;
  if (units.size() <= most_parts) {
    for (size_t i = 0; i < units.size(); ++i) parts.push_back(units.subspan(i, 1));
    return parts;
  }
  const size_t quarter = (units.size() + 3) / 4;
  const Units middle = units.subspan(quarter, units.size() - 2 * quarter + 1);
  const auto cut = std::ranges::max_element(middle, {}, [](RankRange unit) {
    return std::countr_zero(static_cast<unsigned>(unit.begin));
  });
  const size_t in_first = quarter + (cut - middle.begin());
  return {units.first(in_first), units.subspan(in_first)};
}

/// `members` have their shares in their parts, and are in the order of their slots in the team.
Team seen_by(int rank, Team team, const std::vector<Neighbour>& members) {
  const int slots = static_cast<int>(members.size());
  const auto self = std::ranges::find(members, rank, &Neighbour::rank);
  team.own_part = self->part;
  team.share_in_part = self->share;
  team.share = {static_cast<int>(self - members.begin()), slots};
  // Each rank starts with the next one, so that they do not all send to the same at once.
  for (int distance = 1; distance < slots; ++distance) {
    const Share share{(team.share.slot + distance) % slots, slots};
    const Neighbour& member = members[share.slot];
    if (overlap(member.share, team.share)) team.sources.push_back(member);
    if (overlap(share, team.share_in_part))
      team.targets.push_back({member.rank, member.part, share});
  }
  return team;
}

/// It gets a team that has only its parts, and its members as seen_by() takes them.
using OnTeam = std::function<void(const Team&, const std::vector<Neighbour>&)>;

/// `units` are machines, or ranks of one machine. Returns the team's ranks, by slot.
// NOLINTNEXTLINE(misc-no-recursion): the depth is logarithmic.
std::vector<int> form_team(Units units, const OnTeam& on_team) {
  const RankRange all{units.front().begin, units.back().end};
  if (all.size() == 1) return {all.begin};
  if (units.size() == 1) {
    std::vector<RankRange> ranks;
    for (int rank = all.begin; rank < all.end; ++rank) ranks.push_back({rank, rank + 1});
    return form_team(ranks, on_team);
  }

  Team team;
  std::vector<Neighbour> members;
  for (const Units part : parts_of(units)) {
    const RankRange ranks{part.front().begin, part.back().end};
    for (int slot = 0; const int rank : form_team(part, on_team))
      members.push_back({rank, team.parts.size(), {slot++, ranks.size()}});
    team.parts.push_back(ranks);
  }
  // By the middles of their shares so far, so that each keeps as much of its own as it can.
  std::ranges::sort(members, [](const Neighbour& a, const Neighbour& b) {
    return std::pair((2 * a.share.slot + 1) * b.share.slots, a.rank) <
           std::pair((2 * b.share.slot + 1) * a.share.slots, b.rank);
  });
  on_team(team, members);
  std::vector<int> holders(members.size());
  std::ranges::transform(members, holders.begin(), &Neighbour::rank);
  return holders;
}

}  // namespace

bool begins_in(Share a, Share b) {
  return a.slot * b.slots / a.slots == b.slot;
}

Topology::Topology(int rank, std::span<const RankRange> machines)
    : Topology(rank,
               *std::ranges::find_if(machines, [&](RankRange run) { return run.contains(rank); })) {
  holders_ = form_team(machines, [&](const Team& team, const std::vector<Neighbour>& members) {
    if (team.ranks().contains(rank)) teams_.push_back(seen_by(rank, team, members));
  });
}

std::vector<Topology> Topology::of_all_ranks(std::span<const RankRange> machines) {
  std::vector<Topology> all;
  for (const RankRange machine : machines) {
    for (int rank = machine.begin; rank < machine.end; ++rank) all.push_back({rank, machine});
  }
  const std::vector<int> holders =
      form_team(machines, [&](const Team& team, const std::vector<Neighbour>& members) {
        for (const Neighbour& member : members)
          all[member.rank].teams_.push_back(seen_by(member.rank, team, members));
      });
  for (Topology& topology : all) topology.holders_ = holders;
  return all;
}

std::vector<int> Topology::neighbours() const {
  std::set<int> ranks;
  for (const Team& team : teams_) {
    for (const Neighbour& source : team.sources) ranks.insert(source.rank);
    for (const Neighbour& target : team.targets) ranks.insert(target.rank);
  }
  return {ranks.begin(), ranks.end()};
}

}  // namespace lockstep::dist::internal
