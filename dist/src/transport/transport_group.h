#pragma once

#include <functional>
#include <memory>

#include "lockstep/dist/process_group.h"

#include "heartbeat/monitor.h"
#include "transport/transport.h"

namespace lockstep::dist::internal {

/// What a group for CPU tensors offers to one for GPU tensors, which moves its data by other means.
class ControlPlane {
 public:
  virtual ~ControlPlane() = default;

  /// Counts as the next collective, but moves no data. Once all ranks have called the same, it runs
  /// `launch` on the group's thread.
  virtual Work check(const Operation& operation, std::function<void()> launch) = 0;
  virtual HeartbeatMonitor& monitor() = 0;
};

struct HostGroup {
  std::unique_ptr<ProcessGroup> group;
  ControlPlane& control_plane;  ///< Lives as long as the group.
};

/// A group whose collectives run, one after the other, on a thread of its own, or after an
/// ImmediateWait on the caller's.
HostGroup make_transport_group(const Membership& membership, std::unique_ptr<Transport> transport,
                               std::shared_ptr<HeartbeatMonitor> monitor, Seconds timeout);

}  // namespace lockstep::dist::internal
