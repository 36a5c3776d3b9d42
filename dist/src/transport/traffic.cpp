#include "lockstep/dist/traffic.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "transport/plan.h"

namespace lockstep::dist::internal {
namespace {

/// Walks the routes of all ranks, and counts the bytes that their plans would send over each link.
/// The plans themselves would need every rank's tensors.
class TrafficCounter {
 public:
  TrafficCounter(std::span<const Topology> topologies, int ranks_per_machine)
      : topologies_(topologies),
        world_size_(static_cast<int>(topologies.size())),
        ranks_per_machine_(ranks_per_machine) {}

  void all_reduce(const CallSize& call) {
    const Slicing slicing = Slicing::for_tensor(call.bytes, world_size_, false);
    collect_terms(slicing, call.virtual_ranks);
    hand_out(slicing);
  }

  void reduce_scatter(const CallSize& call) {
    collect_terms(Slicing::by_element(call.bytes, call.element_size), call.virtual_ranks);
    for (int rank = 0; rank < world_size_; ++rank)
      count({Phase::delivery, 0}, topologies_[0].holder_of(rank), rank, call.bytes / world_size_);
  }

  void broadcast(const CallSize& call) {
    const Slicing slicing = Slicing::for_tensor(call.bytes, world_size_, false);
    go_up(slicing, [&](RankRange part, Extent extent) {
      return part.contains(call.root) ? extent.size() : 0;
    });
    hand_out(slicing, call.root);
  }

  void all_gather(const CallSize& call) {
    const size_t all_rows = call.bytes * world_size_;
    if (travels_whole(call.bytes, world_size_, false)) {
      const Slicing slicing = Slicing::whole(all_rows, world_size_);
      go_up(slicing, [&](RankRange part, Extent extent) {
        return extent.size() > 0 ? part.size() * call.bytes : 0;
      });
      return hand_out(slicing);
    }
    for (int rank = 0; rank < world_size_; ++rank)
      count({Phase::delivery, 0}, rank, topologies_[0].holder_of(rank), call.bytes);
    hand_out(Slicing::by_element(all_rows, call.element_size));
  }

  /// Adds what was counted to `traffic`, and starts anew.
  void move_to(Traffic& traffic) {
    for (const auto& [round, loads] : std::exchange(loads_, {})) {
      ++traffic.rounds;
      traffic.bytes += static_cast<double>(std::ranges::max(loads));
    }
  }

 private:
  enum class Phase { up, delivery, down };
  /// Teams that lie equally deep below that of all ranks take their turn together.
  using RoundKey = std::pair<Phase, size_t>;

  void collect_terms(const Slicing& slicing, int virtual_ranks) {
    const int leaves = std::max(virtual_ranks, world_size_);
    std::map<std::pair<int, int>, size_t> terms_by_part;
    go_up(slicing, [&](RankRange part, Extent extent) {
      size_t& terms = terms_by_part[{part.begin, part.end}];
      if (terms == 0) terms = subtrees_of_ranks(part, world_size_, leaves).size();
      return terms * extent.size();
    });
  }

  /// `bytes_for` gets the sender's part of the team, and the extent of a route.
  void go_up(const Slicing& slicing, const auto& bytes_for) {
    for (const Topology& topology : topologies_) {
      for (size_t depth = topology.teams().size(); const Team& team : topology.teams()) {
        for (const Route& route : slicing.routes_out(team)) {
          count({Phase::up, depth}, topology.rank(), route.peer,
                bytes_for(team.parts[team.own_part], route.extent));
        }
        --depth;
      }
    }
  }

  void hand_out(const Slicing& slicing, int source = -1) {
    if (slicing.is_none()) return;
    for (const Topology& topology : topologies_) {
      for (size_t depth = topology.teams().size(); const Team& team : topology.teams()) {
        for (const auto& [peer, part, extent] : slicing.routes_in(team)) {
          if (!team.parts[part].contains(source))
            count({Phase::down, depth}, topology.rank(), peer, extent.size());
        }
        --depth;
      }
    }
  }

  void count(RoundKey round, int from, int to, size_t bytes) {
    const size_t sender = from / ranks_per_machine_;
    const size_t receiver = to / ranks_per_machine_;
    if (bytes == 0 || sender == receiver) return;
    std::vector<size_t>& loads = loads_[round];
    loads.resize(2 * topologies_.size() / ranks_per_machine_);
    loads[2 * sender] += bytes;
    loads[2 * receiver + 1] += bytes;
  }

  std::span<const Topology> topologies_;
  int world_size_;
  int ranks_per_machine_;
  std::map<RoundKey, std::vector<size_t>> loads_;  ///< Out and in, for each machine.
};

}  // namespace

std::chrono::duration<double> Traffic::time_on(const LinkOptions& link) const {
  return rounds * link.latency +
         std::chrono::duration<double>(bytes * 8 / (link.megabits_per_second * 1e6));
}

Network::Network(int machines, int ranks_per_machine) : ranks_per_machine_(ranks_per_machine) {
  std::vector<RankRange> ranges(machines);
  for (int machine = 0; machine < machines; ++machine)
    ranges[machine] = {machine * ranks_per_machine, (machine + 1) * ranks_per_machine};
  topologies_ = Topology::of_all_ranks(ranges);
}

Network::~Network() = default;

Traffic Network::traffic_of(const CallSize& call) const {
  using Kind = Operation::Kind;
  TrafficCounter counter(topologies_, ranks_per_machine_);
  switch (call.kind) {
    case Kind::send:
    case Kind::receive: return {1, static_cast<double>(call.bytes)};
    case Kind::all_reduce: counter.all_reduce(call); break;
    case Kind::reduce_scatter: counter.reduce_scatter(call); break;
    case Kind::broadcast: counter.broadcast(call); break;
    case Kind::all_gather: counter.all_gather(call); break;
    case Kind::barrier: break;
  }
  Traffic traffic;
  counter.move_to(traffic);
  if (call.kind == Kind::barrier || !acts_as_barrier(call.kind, call.bytes)) {
    counter.all_gather({.bytes = 1});
    counter.move_to(traffic);
  }
  return traffic;
}

}  // namespace lockstep::dist::internal
