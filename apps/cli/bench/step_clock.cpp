#include "bench/step_clock.h"

#include <numeric>

namespace lockstep::cli::bench {

void StepClock::reset(bool waits) {
  waits_ = waits;
  totals_ = {};
}

void StepClock::charge(Part part) {
  if (waits_) synchronize(device_);
  const Clock::time_point now = Clock::now();
  totals_[static_cast<size_t>(part)] += std::chrono::duration<double>(now - since_).count();
  since_ = now;
}

Numbers StepClock::split(double seconds) const {
  const double total = std::accumulate(totals_.begin(), totals_.end(), 0.0);
  const auto of = [&](Part part) { return totals_[static_cast<size_t>(part)] / total * seconds; };
  return {{"data", of(Part::data)},
          {"forward", of(Part::forward)},
          {"backward", of(Part::backward)},
          {"communication", of(Part::communication)},
          {"optimizer", of(Part::optimizer)}};
}

dist::Work TimedGroup::start(const dist::Operation& operation) {
  if (size() == 1) return group_.start(operation);
  clock_.charge(Part::backward);
  const dist::Work work = group_.start(operation);
  clock_.charge(Part::communication);
  return dist::Work([work, &clock = clock_] {
    clock.charge(Part::backward);
    work.wait();
    clock.charge(Part::communication);
  });
}

}  // namespace lockstep::cli::bench
