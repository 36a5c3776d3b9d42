#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "tree.h"

/// Who talks to whom in a collective.
///
/// The ranks are nested in teams of neighbours: first within each machine, and then across the
/// machines. A team consists of up to eight ranks, of up to eight machines, or else of two smaller
/// teams, which are its parts. Each member has an equal share of a tensor. A collective goes up
/// through the teams, and in each a rank talks only to those whose shares overlap its own. So its
/// peers grow with the logarithm of the world size, and a machine's link carries each share once.
namespace lockstep::dist::internal {

/// The `slot`-th of `slots` equal pieces of a tensor.
struct Share {
  int slot = 0;
  int slots = 1;
};

/// Whether `a` begins within `b`.
bool begins_in(Share a, Share b);

struct Neighbour {
  int rank;
  size_t part;  ///< Its place in Team::parts.
  Share share;
};

/// A team, as one of its members sees it.
struct Team {
  RankRange ranks() const { return {parts.front().begin, parts.back().end}; }

  std::vector<RankRange> parts{};
  size_t own_part = 0;
  Share share_in_part{};
  Share share{};
  /// Those whose shares in their parts overlap `share`.
  std::vector<Neighbour> sources{};
  /// Those whose shares in the team overlap `share_in_part`.
  std::vector<Neighbour> targets{};
};

class Topology {
 public:
  /// `machines` are the runs of consecutive ranks that share one, in order.
  Topology(int rank, std::span<const RankRange> machines);
  /// By rank. The teams are formed once, and not once for each.
  static std::vector<Topology> of_all_ranks(std::span<const RankRange> machines);

  int rank() const { return rank_; }
  /// The run that this rank is in.
  RankRange machine() const { return machine_; }
  /// This rank's, from the smallest to that of all ranks.
  const std::vector<Team>& teams() const { return teams_; }
  /// Who has that slot in the team of all ranks. With a single team, that is the same number.
  int holder_of(int slot) const { return holders_[slot]; }
  /// The ranks that it talks to in those teams, in order.
  std::vector<int> neighbours() const;

 private:
  Topology(int rank, RankRange machine) : rank_(rank), machine_(machine) {}

  int rank_;
  RankRange machine_;
  std::vector<Team> teams_;
  std::vector<int> holders_;
};

}  // namespace lockstep::dist::internal
