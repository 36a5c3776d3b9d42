#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <string>
#include <utility>

#include "deadline.h"
#include "transport/topology.h"

namespace lockstep::dist::internal {

/// Where a rank listens for its peers: at the address, which is that of the interface if one is
/// named.
struct Endpoint {
  std::string address{};
  std::string interface{};
};

/// How a rank connects. A group that is split off inherits it.
struct ConnectOptions {
  Endpoint endpoint;
  std::string token;
  Seconds timeout;
  bool may_share_memory;
  std::function<void(const std::string&)> on_waiting;
};

/// What a group of several ranks has in common with its wrappers, which copy its Membership.
struct GroupState {
  GroupState(Topology own_topology, ConnectOptions own_options)
      : topology(std::move(own_topology)), options(std::move(own_options)) {}

  const Topology topology;
  const ConnectOptions options;
  std::atomic<size_t> bytes_sent = 0;
};

}  // namespace lockstep::dist::internal
