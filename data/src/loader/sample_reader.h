#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "lockstep/data/image_folder.h"
#include "lockstep/data/loader.h"

#include "transforms/steps.h"

namespace lockstep::data {

struct IndexedSample {
  int64_t index;
  Sample sample;
};

/// What a sample's transform draws from, on any device.
inline Rng sample_rng(uint64_t seed, int64_t epoch, int64_t index) {
  return Rng(seed).fork(epoch).fork(index);
}

/// Gets a sample from a data set, transforms it, and deals with a bad picture as the options ask.
class SampleReader {
 public:
  SampleReader(const Dataset& dataset, const LoaderOptions& options);

  /// Adds the bad pictures that it meets to `skipped`. Returns nothing if it leaves the sample out.
  std::optional<IndexedSample> read(int64_t epoch, int64_t index,
                                    std::vector<SkippedSample>& skipped) const;

 private:
  Sample transformed(int64_t index, Rng& rng) const;
  Sample scaled_from_file(int64_t index, Rng& rng) const;

  const Dataset& dataset_;
  uint64_t seed_;
  OnBadPicture on_bad_picture_;
  /// Set if an ImageFolder's transform starts by scaling. That step then works on the decoder's own
  /// memory, and tells it which part to decode. The result is the same.
  const ImageFolder* files_ = nullptr;
  Scaling first_step_{};
  Composition other_steps_{};
};

}  // namespace lockstep::data
