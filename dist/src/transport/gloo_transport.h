#pragma once

#include <memory>
#include <string>

#include "lockstep/dist/process_group.h"

#include "heartbeat/monitor.h"
#include "rendezvous/store.h"
#include "transport/transport.h"

namespace lockstep::dist::internal {

/// Where Gloo listens for its peers: on the interface if one is named, else at the address.
struct GlooEndpoint {
  std::string address{};
  std::string interface{};
};

/// Connects this rank to every other over TCP. They learn each other's ports from `store`.
/// It stops waiting for that when the group fails.
std::unique_ptr<Transport> connect_gloo(const Membership& membership, const GlooEndpoint& endpoint,
                                        Store& store, const Deadline& deadline,
                                        HeartbeatMonitor& monitor);

}  // namespace lockstep::dist::internal
