#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "lockstep/data/dataset.h"

namespace lockstep::data {

/// A copy on a GPU of the pictures of a TensorDataset.
class ResidentPictures {
 public:
  /// Offsets in the copy then fit 32 bits.
  static constexpr size_t most_bytes = size_t{1} << 30;

  /// The set's copy on `gpu`, which is uploaded unless there is one that is up to date. Null if the
  /// pictures are too large, or if sample `probe` is not simply one of them.
  static std::shared_ptr<const ResidentPictures> of(const Dataset& dataset, int64_t probe,
                                                    Device gpu);

  ResidentPictures(Tensor on_host, Tensor room_on_gpu);

  /// Which picture of the copy the sample is, if any. A class that derives from TensorDataset may
  /// have a get() of its own, and the pictures may have been written to.
  std::optional<int64_t> find(const Sample& sample) const;

  const Tensor& on_gpu() const { return on_gpu_; }
  /// No other copy in the process has had it.
  uint64_t serial_number() const { return serial_number_; }

 private:
  size_t checksum(int64_t picture) const;

  Tensor on_host_;
  Tensor on_gpu_;
  uint64_t version_;
  uint64_t serial_number_;
  /// The version misses a write through a pointer that was taken earlier.
  std::vector<size_t> checksums_;
  mutable std::atomic<bool> is_stale_ = false;
};

}  // namespace lockstep::data

/// They last as long as the data set, and so longer than a loader.
struct lockstep::internal::GpuCopies {
  struct Entry {
    /// An upload waits for its GPU, and must not hold up the ranks on the others.
    std::mutex mutex;
    std::shared_ptr<const data::ResidentPictures> pictures;
  };

  static Entry& of(const data::TensorDataset& dataset, Device gpu);

  std::mutex mutex;
  std::map<int, Entry> by_gpu;
};
