#pragma once

#include <chrono>
#include <cstddef>
#include <vector>

#include "lockstep/dist/process_group.h"
#include "lockstep/dist/slow_link.h"

/// What a collective asks of a network. SlowLink and `lockstep scale` both charge by this.
namespace lockstep::dist::internal {

class Topology;

/// Rounds follow each other, and each lasts as long as its busiest link needs.
struct Traffic {
  std::chrono::duration<double> time_on(const LinkOptions& link) const;

  int rounds = 0;
  double bytes = 0;  ///< Of each round's busiest link, in its busier direction, added up.
};

/// An Operation without its memory.
struct CallSize {
  Operation::Kind kind = Operation::Kind::barrier;
  size_t bytes = 0;  ///< Of its `tensor`.
  size_t element_size = 1;
  int root = 0;
  int virtual_ranks = 0;  ///< 0 for as many as there are ranks.
};

/// Machines that each have one link to a switch. What stays within a machine is free.
class Network {
 public:
  Network(int machines, int ranks_per_machine);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  /// By the routes that the engine takes over TCP.
  Traffic traffic_of(const CallSize& call) const;

 private:
  int ranks_per_machine_;
  std::vector<Topology> topologies_;  ///< By rank.
};

}  // namespace lockstep::dist::internal
