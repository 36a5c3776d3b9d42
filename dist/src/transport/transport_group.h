#pragma once

#include <functional>
#include <memory>

#include "lockstep/dist/process_group.h"

#include "transport/transport.h"
#include "watch/watch.h"

namespace lockstep::dist::internal {

/// What a group for CPU tensors offers to one for GPU tensors, which moves its data by other means.
class Supervisor {
 public:
  virtual ~Supervisor() = default;

  /// Counts as the next collective, but moves no data. Once all ranks have called the same, it runs
  /// `launch` on the group's thread.
  virtual Work check(const Operation& operation, std::function<void()> launch) = 0;
  virtual Watch& watch() = 0;
};

struct SupervisedGroup {
  std::unique_ptr<ProcessGroup> group;
  Supervisor& supervisor;  ///< Lives as long as the group.
};

/// A group whose collectives run, one after the other, on a thread of its own.
SupervisedGroup make_transport_group(const Membership& membership,
                                     std::unique_ptr<Transport> transport,
                                     std::shared_ptr<Watch> watch, Seconds timeout);

}  // namespace lockstep::dist::internal
