#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace lockstep::train {

/// Losses, added batch by batch in an order that does not depend on the world size.
struct LossSum {
  /// NaN if there are no samples.
  double mean() const { return sum / static_cast<double>(samples); }

  double sum = 0;
  int64_t samples = 0;
};

/// Training, without validation, on all ranks.
struct Throughput {
  double per_second() const { return static_cast<double>(samples) / seconds; }
  Throughput operator+(const Throughput& other) const {
    return {samples + other.samples, seconds + other.seconds, steps + other.steps,
            bytes_sent + other.bytes_sent};
  }

  int64_t samples = 0;
  double seconds = 0;
  int64_t steps = 0;       ///< Those whose bytes were counted.
  int64_t bytes_sent = 0;  ///< By this rank alone.
};

/// How far a run has come. The step alone decides the learning rate, the place in the data and all
/// random numbers.
struct Progress {
  int64_t step = 0;
  int64_t epochs_done = 0;  ///< Trained to their end, and validated.

  LossSum loss_since_log{};
  LossSum loss_in_epoch{};
  LossSum loss_in_last_epoch{};
  Throughput in_epoch{};
  Throughput in_earlier_epochs{};

  std::map<std::string, std::string> skipped_samples{};  ///< The cause, by the sample's name.
  bool is_stretched = false;          ///< Whether a resume has ever changed the schedule.
  bool has_mixed_arithmetic = false;  ///< Whether one has changed the arithmetic's version.
};

}  // namespace lockstep::train
