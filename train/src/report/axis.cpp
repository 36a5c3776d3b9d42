#include "report/axis.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

namespace lockstep::train::report {
namespace {

constexpr int most_intervals = 6;
/// So that a rounding error neither adds a tick nor loses one.
constexpr double slack = 1e-6;

/// The next of 1, 2, 5, 10, 20 and so on.
double round_step_from(double least) {
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= least * (1 - slack)) return factor * power;
  }
  return 10 * power;
}

}  // namespace

Axis::Axis(double low, double high, double least_step) : low_(low), high_(high) {
  if (high - low <= std::max(1e-9 * std::abs(high), 1e-100)) {
    const double margin = std::max({least_step, 1e-3 * std::abs(high), 1.0});
    low_ = low >= 0 ? std::max(low - margin, 0.0) : low - margin;
    high_ = high + margin;
  }
  step_ = round_step_from(std::max((high_ - low_) / most_intervals, least_step));
}

Axis Axis::logarithmic(double low, double high) {
  Axis axis(std::log10(low), std::log10(high), 1);
  axis.base_ = 10;
  return axis;
}

Axis Axis::doubling(double low, double high) {
  Axis axis(std::log2(low), std::log2(high), 1);
  axis.step_ = 1;
  axis.base_ = 2;
  return axis;
}

Axis Axis::widened() const {
  Axis wide = *this;
  wide.low_ = std::floor(low_ / step_ + slack) * step_;
  wide.high_ = std::ceil(high_ / step_ - slack) * step_;
  return wide;
}

double Axis::share(double value) const {
  return ((base_ > 0 ? std::log10(value) / std::log10(base_) : value) - low_) / (high_ - low_);
}

std::vector<Axis::Tick> Axis::ticks() const {
  std::vector<Tick> ticks;
  const auto last = static_cast<int64_t>(std::floor(high_ / step_ + slack));
  for (auto i = static_cast<int64_t>(std::ceil(low_ / step_ - slack)); i <= last; ++i) {
    const double place = static_cast<double>(i) * step_;
    const double value = base_ > 0 ? std::pow(base_, place) : place;
    ticks.push_back({value, label_of(value)});
  }
  return ticks;
}

std::string Axis::label_of(double value) const {
  if (value == 0) return "0";
  if (base_ > 0) return fmt::format("{:.9g}", value);
  if (step_ < 1e-4 || step_ >= 1e9) return fmt::format("{:.3g}", value);
  if (step_ >= 1e5 && high_ >= 1e6) return fmt::format("{:g}M", value / 1e6);
  if (step_ >= 1e3 && high_ >= 1e4) return fmt::format("{:g}k", value / 1e3);
  const int decimals = std::max(0, static_cast<int>(std::ceil(-std::log10(step_) - slack)));
  return fmt::format("{:.{}f}", value, decimals);
}

}  // namespace lockstep::train::report
