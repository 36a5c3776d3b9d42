#pragma once

#include <memory>
#include <vector>

#include "lockstep/dist/process_group.h"

#include "group_state.h"
#include "rendezvous/join.h"
#include "transport/transport_group.h"

/// From ranks that have met to a process group.
namespace lockstep::dist::internal {

/// Speaks up after two seconds, and then every ten. `deadline` must outlive the result.
WaitNotice occasional_notice(const HeartbeatMonitor::Listener& say, int rank,
                             const Deadline& deadline);

/// A collective: the group for CPU tensors. On return, no rank needs the store any more.
HostGroup connect_ranks(const Identity& identity, const std::vector<HostInfo>& ranks, Store& store,
                        const ConnectOptions& options, const HeartbeatMonitor::Listener& on_failure,
                        const Deadline& deadline, const WaitNotice& notice);

/// A collective: wraps it for the device and the backend that `membership` has.
std::unique_ptr<ProcessGroup> add_device(HostGroup host, const Membership& membership);

std::unique_ptr<ProcessGroup> make_group_of_one(const Membership& membership);

}  // namespace lockstep::dist::internal
