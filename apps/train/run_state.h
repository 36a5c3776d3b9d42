#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace lockstep::train {

/// Losses, added batch by batch in an order that does not depend on the world size.
struct Tally {
  /// NaN if there are no samples.
  double mean() const { return sum / static_cast<double>(samples); }

  double sum = 0;
  int64_t samples = 0;
};

/// Training, without validation, on all ranks.
struct Effort {
  double images_per_second() const { return static_cast<double>(images) / seconds; }
  Effort operator+(const Effort& other) const {
    return {images + other.images, seconds + other.seconds};
  }

  int64_t images = 0;
  double seconds = 0;
};

/// The cause, by the path below DATA.
using SkippedPictures = std::map<std::string, std::string>;

/// How far a run has come: all that a checkpoint needs besides tensors. The step alone decides the
/// learning rate, the place in the data and all random numbers.
struct RunState {
  int64_t step = 0;
  int64_t epochs_done = 0;  ///< Trained to their end, and validated.

  Tally loss_since_record{};
  Tally loss_in_epoch{};
  Tally loss_in_last_epoch{};
  Effort in_epoch{};
  Effort in_earlier_epochs{};

  // Correct validation samples. Patience counts whole epochs only, so that a stop at --max-steps
  // does not change where the run ends.
  int64_t best_top1 = -1;
  int64_t best_epoch = 0;
  // Of best.safetensors.
  int64_t saved_top1 = -1;
  std::string saved_sha256{};

  SkippedPictures skipped_pictures{};
  bool is_stretched = false;  ///< Whether a resume has ever changed the schedule.
};

}  // namespace lockstep::train
