#pragma once

#include <cstdint>
#include <optional>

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

struct EpochRecord {
  int64_t epoch;
  int64_t step;
  double loss;
  double images_per_second;
  double seconds;  ///< Of training, without validation.
  std::optional<dist::ValidationResult> validation;
};

struct RunRecord {
  int64_t steps = 0;
  std::optional<double> loss{};  ///< Of the last epoch.
  double images_per_second = 0;
  std::optional<Scaling> scaling{};
  std::optional<dist::ValidationResult> validation{};
};

}  // namespace lockstep::train
