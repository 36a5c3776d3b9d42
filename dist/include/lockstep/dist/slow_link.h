#pragma once

#include <chrono>
#include <limits>
#include <memory>

#include "lockstep/dist/process_group.h"

namespace lockstep::dist {

namespace internal {
class Network;
}

struct LinkOptions {
  std::chrono::duration<double> latency{0};  ///< One way.
  /// What a rank can send, and receive meanwhile. Gigabit Ethernet has 1000.
  double megabits_per_second = std::numeric_limits<double>::infinity();
};

/// A simulated network, so that buckets and overlap matter on one machine. It adds to each call the
/// time that such a link would take, and changes no result.
///
/// Collectives take their turns on the link while the caller computes. A message takes its time in
/// the receiver's wait(). The added time does not count against the group's timeout.
class SlowLink final : public ProcessGroup {
 public:
  /// `group` must outlive this object, and cannot be on NCCL.
  SlowLink(ProcessGroup& group, const LinkOptions& options);
  ~SlowLink() override;

  Work start(const Operation& operation) override;

  /// What the link adds. For each round of messages that the engine would need if every rank had a
  /// machine of its own, that is the latency and the time for the bytes of the busiest link.
  std::chrono::duration<double> cost_of(const Operation& operation) const;

 private:
  class Sleeper;

  ProcessGroup& group_;
  LinkOptions options_;
  std::unique_ptr<const internal::Network> network_;
  std::shared_ptr<Sleeper> sleeper_;
};

}  // namespace lockstep::dist
