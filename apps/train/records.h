#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "lockstep/dist/validation.h"

/// What a run reports. Steps and epochs count from 1, and figures cover all ranks.
namespace lockstep::train {

/// The state of fp16's loss scaler.
struct Scaling {
  double scale;
  int64_t skipped_steps;  ///< Since the start of the run.
};

struct StepRecord {
  int64_t epoch;
  int64_t step;
  double lr;
  double loss;  ///< The mean since the last record.
  double images_per_second;
  std::optional<Scaling> scaling;
};

/// The seconds that one rank spent on an epoch's steps.
struct TimeSplit {
  double busy() const { return data + compute; }
  double total() const { return busy() + communication + waiting + other; }

  double data = 0;
  double compute = 0;
  double communication = 0;  ///< Standing still for collectives, as far as every rank had to.
  double waiting = 0;  ///< Standing still for longer than that, because another rank was late.
  double other = 0;
};

struct EpochRecord {
  int64_t epoch;
  int64_t step;
  double loss;
  double images_per_second;
  double seconds;  ///< Of training, without validation.
  std::optional<dist::ValidationResult> validation;
  std::vector<TimeSplit> time_by_rank;  ///< Only with --explain.
};

struct RunRecord {
  int64_t steps = 0;
  std::optional<double> loss{};  ///< Of the last epoch.
  double images_per_second = 0;
  std::optional<Scaling> scaling{};
  std::optional<dist::ValidationResult> validation{};
};

inline double percent_of(int64_t correct, const dist::ValidationResult& validation) {
  return 100 * static_cast<double>(correct) / static_cast<double>(validation.samples);
}

}  // namespace lockstep::train
