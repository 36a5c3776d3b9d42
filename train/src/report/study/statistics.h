#pragma once

#include <cstdint>
#include <span>

#include "report/run.h"

namespace lockstep::train::report {

/// A difference whose p-value is below this is beyond the noise. The intervals match it: 95%.
inline constexpr double significance_level = 0.05;

struct Estimate {
  int64_t count = 0;
  double mean = unknown;
  double deviation = unknown;  ///< The sample's, so it takes two values.
};

/// Skips unknown values. Equal values have a deviation of exactly 0.
Estimate estimate_from(std::span<const double> values);

/// Half the width of the mean's confidence interval, by Student's t. Unknown without any spread.
double margin_of(const Estimate& estimate);

/// Two-sided, by Welch's test. Unknown if either has one value, or neither has any spread.
double p_value_of_difference(const Estimate& first, const Estimate& second);

}  // namespace lockstep::train::report
