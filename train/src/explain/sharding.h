#pragma once

#include <cstdint>
#include <vector>

#include "lockstep/train/task.h"

namespace lockstep::train {

/// Who reads which training sample in one epoch, on all (virtual) ranks.
class Sharding {
 public:
  /// A sample that is read a second time, to give all ranks equally many.
  struct Repeat {
    int64_t sample;
    int rank;
  };

  /// Of the epoch that the run is about to train, or else of its last.
  explicit Sharding(Context& run);

  int64_t epoch() const { return epoch_; }
  int ranks() const { return ranks_; }
  int64_t samples() const { return std::ssize(order_); }
  int64_t samples_per_rank() const { return samples_per_rank_; }
  /// By --drop-last.
  int64_t left_out() const;

  /// At most `count`, in the order in which the rank reads them.
  std::vector<int64_t> first_samples_of(int rank, int64_t count) const;
  std::vector<Repeat> repeats() const;
  /// For each of at most `count` samples from the start of the data set, the rank that reads it
  /// first, or -1.
  std::vector<int> readers_of_first(int64_t count) const;

 private:
  int64_t epoch_;
  int ranks_;
  int64_t samples_per_rank_;
  std::vector<int64_t> order_;  ///< The ranks take from it in turns, and go round again at its end.
};

}  // namespace lockstep::train
