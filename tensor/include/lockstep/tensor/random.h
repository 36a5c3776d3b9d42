#pragma once

#include <cstdint>

#include "lockstep/tensor/tensor.h"

namespace lockstep {

namespace internal {
struct RngAccess;
}

/// A counter-based random generator, Philox4x32-10: each number is a pure function of a key and a
/// position. There is no global generator; whatever needs randomness takes one of these.
class Rng {
 public:
  explicit Rng(uint64_t seed = 0) : key_(seed) {}

  /// An independent generator that depends on this one's seed and on `name`, but not on how much
  /// was drawn. Forks nest: Rng(seed).fork(epoch).fork(sample).
  Rng fork(uint64_t name) const;

  uint64_t next();
  /// Uniform in [0, 1).
  double uniform();
  /// Uniform among 0, ..., bound - 1.
  int64_t below(int64_t bound);

 private:
  friend struct internal::RngAccess;

  uint64_t key_;
  uint64_t position_ = 0;
};

// Random tensors. An element depends on the generator and its row-major index, not on the layout.

/// Uniform in [0, 1), before any rounding to a 16-bit type.
Tensor rand(const Shape& shape, Rng& rng, const TensorOptions& options = {});
/// Normal, with mean 0 and variance 1.
Tensor randn(const Shape& shape, Rng& rng, const TensorOptions& options = {});

}  // namespace lockstep
