#pragma once

#include "lockstep/data/batch.h"
#include "lockstep/dist/process_group.h"
#include "lockstep/tensor/error.h"

#include "train/console.h"
#include "train/run_state.h"

namespace lockstep::train {

/// All ranks throw it at once, so they are still in step.
class StoppedByPicture : public InputError {
 public:
  using InputError::InputError;
};

/// The loaders always pass over a picture that they cannot read, which keeps the ranks in step.
/// This then tells all ranks of it, so that they go on or stop together.
class BadPictures {
 public:
  explicit BadPictures(bool may_skip) : may_skip_(may_skip) {}

  void note(const data::Dataset& dataset, const data::Batch& batch);

  /// A collective. Without --skip-bad-images, it throws an InputError if any rank has met one.
  void share(dist::ProcessGroup& group, Console& console);

  SkippedPictures skipped;

 private:
  bool may_skip_;
  std::string unshared_;  ///< Paths and causes, each ended by NUL.
};

}  // namespace lockstep::train
