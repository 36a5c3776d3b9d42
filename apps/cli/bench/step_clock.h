#pragma once

#include <array>

#include "lockstep/dist/process_group.h"

#include "bench/timer.h"

namespace lockstep::cli::bench {

enum class Part { data, forward, backward, communication, optimizer };

/// Charges each moment of a step to exactly one part.
class StepClock {
 public:
  explicit StepClock(Device device) : device_(device) {}

  /// Forgets all times. A GPU lags behind the host, so with `waits`, a part ends only once the
  /// device has done its work. That slows the step, and is no way to time the whole.
  void reset(bool waits);
  void begin_step() { since_ = Clock::now(); }
  /// Charges the time since the last call to `part`.
  void charge(Part part);
  /// Each part's share, of `seconds`.
  Numbers split(double seconds) const;

 private:
  Device device_;
  bool waits_ = false;
  Clock::time_point since_;
  std::array<double, 5> totals_{};
};

/// Tells the clock of the time that backward loses to a group: what starting a collective takes,
/// and waiting for it. Whatever travels while backward computes is not exposed, and not counted.
class TimedGroup final : public dist::ProcessGroup {
 public:
  TimedGroup(dist::ProcessGroup& group, StepClock& clock)
      : ProcessGroup(group.membership()), group_(group), clock_(clock) {}

  dist::Work start(const dist::Operation& operation) override;

 private:
  dist::ProcessGroup& group_;
  StepClock& clock_;
};

}  // namespace lockstep::cli::bench
