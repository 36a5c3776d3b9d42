#include "lockstep/tensor/random.h"

#include "lockstep/internal/check.h"
#include "lockstep/internal/graph.h"
#include "lockstep/internal/host_draws.h"

#include "backend.h"
#include "philox.h"

namespace lockstep {

using internal::Capture;
using internal::RandomPurpose;

namespace {

uint64_t random_bits(uint64_t key, uint64_t counter, RandomPurpose purpose) {
  const auto words = internal::philox(key, counter, purpose);
  return (uint64_t{words[1]} << 32) | words[0];
}

}  // namespace

struct internal::RngAccess {
  static uint64_t key_of(const Rng& rng) { return rng.key_; }

  /// Rng::next() in each step that a capture is replayed for.
  static OfStep<uint64_t> next_in_each_step(Rng& rng, const Capture& capture) {
    const auto found = capture.generator_keys.find(rng.key_);
    require(found != capture.generator_keys.end(),
            "the step draws from a generator that is not seeded for each step");
    return [key = found->second, at = rng.position_++](int64_t step) {
      return random_bits(key(step), at, RandomPurpose::draw);
    };
  }

  /// Rng::next(), as the key of a random tensor on `device`.
  static RandomKey next_key(Rng& rng, Device device) {
    Capture* capture = Capture::current();
    if (capture == nullptr || device == Device::cpu()) return {rng.next()};
    return {.on_gpu = capture->argument(next_in_each_step(rng, *capture))};
  }
};

namespace {

Tensor random_tensor(internal::Distribution distribution, const Shape& shape, Rng& rng,
                     const TensorOptions& options) {
  internal::require(is_floating(options.dtype),
                    "rand and randn need a floating-point type, but got {}", options.dtype);
  Tensor values = Tensor::empty(shape, {.device = options.device});
  const internal::RandomKey key = internal::RngAccess::next_key(rng, options.device);
  if (values.numel() > 0) internal::backend_for(values).random(values, distribution, key);
  return values.to(options.dtype).contiguous(options.layout);
}

}  // namespace

Rng Rng::fork(uint64_t name) const {
  const uint64_t child = random_bits(key_, name, RandomPurpose::fork);
  Capture* capture = Capture::current();
  if (capture != nullptr && capture->generator_keys.contains(key_)) {
    capture->generator_keys[child] = [key = capture->generator_keys[key_], name](int64_t step) {
      return random_bits(key(step), name, RandomPurpose::fork);
    };
  }
  return Rng(child);
}

Rng internal::fork_for_step(const Rng& parent, int64_t step) {
  const auto key_in = [key = RngAccess::key_of(parent)](int64_t number) {
    return random_bits(key, number, RandomPurpose::fork);
  };
  if (Capture* capture = Capture::current()) capture->generator_keys[key_in(step)] = key_in;
  return Rng(key_in(step));
}

std::vector<Tensor> internal::draw_on_host(Rng& rng, Device device, int count,
                                           const std::function<std::vector<float>(Rng&)>& draw) {
  std::vector<Tensor> numbers(count);
  Capture* capture = Capture::current();
  if (capture == nullptr || device == Device::cpu()) {
    Rng own(rng.next());
    const std::vector<float> values = draw(own);
    for (int i = 0; i < count; ++i) numbers[i] = Tensor::full({}, values.at(i), {.device = device});
    return numbers;
  }
  const OfStep<uint64_t> seed = RngAccess::next_in_each_step(rng, *capture);
  for (int i = 0; i < count; ++i) {
    numbers[i] = capture->float_argument([seed, draw, i](int64_t step) {
      Rng own(seed(step));
      return draw(own).at(i);
    });
  }
  return numbers;
}

uint64_t Rng::next() {
  internal::require(Capture::current() == nullptr, "the step draws a random number on the host");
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
