#include "report/study/statistics.h"

#include <cmath>

namespace lockstep::train::report {
namespace {

/// The regularised incomplete beta function, by its hypergeometric series. All terms are positive,
/// and they fall quickly unless x lies above the distribution's mean.
double incomplete_beta(double x, double a, double b) {
  double sum = 0;
  double term = 1;
  for (int n = 0; term > 1e-17 * sum; ++n) {
    sum += term;
    term *= x * (a + b + n) / (a + 1 + n);
  }
  const double log_beta = std::lgamma(a) + std::lgamma(b) - std::lgamma(a + b);
  return sum / a * std::exp(a * std::log(x) + b * std::log1p(-x) - log_beta);
}

/// The chance that Student's t lies further from 0 than this.
double tails_beyond(double t, double degrees_of_freedom) {
  const double a = degrees_of_freedom / 2;
  const double x = degrees_of_freedom / (degrees_of_freedom + t * t);
  return x < (a + 1) / (a + 2.5) ? incomplete_beta(x, a, 0.5) : 1 - incomplete_beta(1 - x, 0.5, a);
}

double variance_of_mean(const Estimate& estimate) {
  return estimate.deviation * estimate.deviation / static_cast<double>(estimate.count);
}

double degrees_of_freedom_in(const Estimate& estimate) {
  return static_cast<double>(estimate.count - 1);
}

}  // namespace

Estimate estimate_from(std::span<const double> values) {
  int64_t count = 0;
  double mean = 0;
  double squares = 0;
  for (const double value : values) {  // Welford's updates.
    if (std::isnan(value)) continue;
    const double from_old_mean = value - mean;
    mean += from_old_mean / static_cast<double>(++count);
    squares += from_old_mean * (value - mean);
  }
  return {count, count > 0 ? mean : unknown,
          count > 1 ? std::sqrt(squares / static_cast<double>(count - 1)) : unknown};
}

double margin_of(const Estimate& estimate) {
  if (!(estimate.deviation > 0)) return unknown;
  double t = 0;
  for (int bit = 3; bit > -48; --bit) {  // Two values have the largest t, 12.7.
    const double larger = t + std::ldexp(1, bit);
    if (tails_beyond(larger, degrees_of_freedom_in(estimate)) > significance_level) t = larger;
  }
  return t * std::sqrt(variance_of_mean(estimate));
}

double p_value_of_difference(const Estimate& first, const Estimate& second) {
  const double variance = variance_of_mean(first) + variance_of_mean(second);
  if (!(variance > 0)) return unknown;
  const auto part_of = [&](const Estimate& one) {
    const double share = variance_of_mean(one) / variance;
    return share * share / degrees_of_freedom_in(one);
  };
  return tails_beyond((first.mean - second.mean) / std::sqrt(variance),
                      1 / (part_of(first) + part_of(second)));
}

}  // namespace lockstep::train::report
