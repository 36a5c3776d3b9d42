#pragma once

#include <memory>

#include "lockstep/dist/process_group.h"

#include "heartbeat/monitor.h"
#include "rendezvous/store.h"
#include "transport/transport.h"

namespace lockstep::dist::internal {

/// Connects this rank to its neighbours in the topology over TCP, and to any other on first use.
/// They learn each other's ports from `store`. It stops waiting for that when the group fails.
std::unique_ptr<Transport> connect_gloo(const Membership& membership, Store& store,
                                        const Deadline& deadline, HeartbeatMonitor& monitor);

}  // namespace lockstep::dist::internal
