#include "lockstep/tensor/random.h"

#include "lockstep/internal/check.h"

#include "backend.h"
#include "philox.h"

namespace lockstep {

using internal::RandomPurpose;

namespace {

uint64_t random_bits(uint64_t key, uint64_t counter, RandomPurpose purpose) {
  const auto words = internal::philox(key, counter, purpose);
  return (uint64_t{words[1]} << 32) | words[0];
}

Tensor random_tensor(internal::Distribution distribution, const Shape& shape, Rng& rng,
                     const TensorOptions& options) {
  internal::require(is_floating(options.dtype),
                    "rand and randn need a floating-point type, but got {}", options.dtype);
  Tensor values = Tensor::empty(shape, {.device = options.device});
  const uint64_t key = rng.next();
  if (values.numel() > 0) internal::backend_for(values).random(values, distribution, key);
  return values.to(options.dtype).contiguous(options.layout);
}

}  // namespace

Rng Rng::fork(uint64_t name) const {
  return Rng(random_bits(key_, name, RandomPurpose::fork));
}

uint64_t Rng::next() {
  return random_bits(key_, position_++, RandomPurpose::draw);
}

double Rng::uniform() {
  return static_cast<double>(next() >> 11) * 0x1p-53;
}

int64_t Rng::below(int64_t bound) {
  internal::require(bound > 0, "Rng::below: the bound must be positive, but is {}", bound);
  const auto range = static_cast<uint64_t>(bound);
  // The lowest 2^64 mod range values would make small results more likely.
  const uint64_t skipped = -range % range;
  uint64_t bits = next();
  while (bits < skipped) bits = next();
  return static_cast<int64_t>(bits % range);
}

Tensor rand(const Shape& shape, Rng& rng, const TensorOptions& options) {
  return random_tensor(internal::Distribution::uniform, shape, rng, options);
}

Tensor randn(const Shape& shape, Rng& rng, const TensorOptions& options) {
  return random_tensor(internal::Distribution::normal, shape, rng, options);
}

}  // namespace lockstep
