#pragma once

#include <string>
#include <vector>

namespace lockstep::report {

/// A linear scale with round ticks, few enough for a phone.
class Axis {
 public:
  struct Tick {
    double value;
    std::string label;
  };

  /// Ticks lie at least `least_step` apart: 1 for whole numbers.
  Axis(double low, double high, double least_step = 0);

  /// The same, but with a tick at each end.
  Axis widened() const;

  /// 0 at the low end, and 1 at the high one.
  double share(double value) const { return (value - low_) / (high_ - low_); }

  std::vector<Tick> ticks() const;

 private:
  std::string label_of(double value) const;

  double low_;
  double high_;
  double step_;
};

}  // namespace lockstep::report
