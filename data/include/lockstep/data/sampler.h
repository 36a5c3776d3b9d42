#pragma once

#include <cstdint>
#include <vector>

namespace lockstep::data {

/// Chooses which samples one shard of a job reads, and in what order.
class Sampler {
 public:
  virtual ~Sampler() = default;

  /// The number of indices in each epoch.
  virtual int64_t size() const = 0;
  virtual std::vector<int64_t> indices(int64_t epoch) const = 0;
};

struct DistributedSamplerOptions {
  int rank = 0;
  int world_size = 1;
  bool shuffle = true;
  /// Must be the same on all ranks.
  uint64_t seed = 0;
  /// Evens out the ranks by leaving out the last few samples, instead of repeating the first few.
  bool drop_last = false;
};

/// For training: gives every rank equally many of `count` samples. The indices are those of
/// PyTorch's DistributedSampler for the same seed, epoch, rank and world size.
class DistributedSampler : public Sampler {
 public:
  explicit DistributedSampler(int64_t count, const DistributedSamplerOptions& options = {});

  int64_t size() const override;
  std::vector<int64_t> indices(int64_t epoch) const override;

 private:
  int64_t count_;
  DistributedSamplerOptions options_;
};

struct ValidationSamplerOptions {
  /// Give the Loader the same batch size.
  int64_t batch_size = 1;
  int rank = 0;
  int world_size = 1;
};

/// For validation: cuts `count` samples into batches that do not depend on the world size, and
/// deals batch b to rank b % world_size. Each sample is read once, so a rank may get none.
class ValidationSampler : public Sampler {
 public:
  explicit ValidationSampler(int64_t count, const ValidationSamplerOptions& options = {});

  int64_t size() const override { return static_cast<int64_t>(indices_.size()); }
  std::vector<int64_t> indices(int64_t /*epoch*/) const override { return indices_; }

 private:
  std::vector<int64_t> indices_;
};

}  // namespace lockstep::data
