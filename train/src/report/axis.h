#pragma once

#include <string>
#include <vector>

namespace lockstep::train::report {

/// A scale with round ticks, few enough for a phone.
class Axis {
 public:
  struct Tick {
    double value;
    std::string label;
  };

  /// Ticks lie at least `least_step` apart: 1 for whole numbers.
  Axis(double low, double high, double least_step = 0);

  /// Each tick is a multiple of the one before. `low` must be above 0.
  static Axis logarithmic(double low, double high);

  /// Each tick is twice the one before.
  static Axis doubling(double low, double high);

  /// The same, but with a tick at each end.
  Axis widened() const;

  /// 0 at the low end, and 1 at the high one.
  double share(double value) const;

  std::vector<Tick> ticks() const;

 private:
  std::string label_of(double value) const;

  double low_;
  double high_;
  double step_;
  double base_ = 0;  ///< If it is not 0, the three above are its exponents.
};

}  // namespace lockstep::train::report
