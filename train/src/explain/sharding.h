#pragma once

#include <cstdint>
#include <vector>

#include "lockstep/train/callback.h"

namespace lockstep::train {

constexpr int most_listed = 16;  ///< Ranks, and samples of each.

/// Who reads which training sample in one epoch, on all virtual ranks.
struct Sharding {
  int64_t epoch = 0;  ///< From 1.
  int64_t samples = 0;
  int64_t samples_per_rank = 0;
  int64_t batch_size = 0;
  int64_t left_out = 0;             ///< By --drop-last.
  std::vector<int64_t> repeated{};  ///< The padding that gives all ranks equally many.
  std::vector<std::vector<int64_t>> first_samples{};  ///< Of the first ranks.
  std::vector<int64_t> rank_of_sample{};              ///< For the first samples. -1 is no rank.
};

/// Of the epoch that the run is about to train, or else of its last.
Sharding sharding_of(Context& run);

}  // namespace lockstep::train
