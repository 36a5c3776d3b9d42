#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <span>

#include "lockstep/internal/elementary.h"

#include "cpu/cpu_backend.h"
#include "cpu/parallel.h"
#include "philox.h"

namespace lockstep::cpu {
namespace {

using Four = std::array<float, 4>;

Four uniform_block(uint64_t key, int64_t block) {
  const auto words = internal::philox(key, block, internal::RandomPurpose::element);
  Four values;
  std::ranges::transform(words, values.begin(),
                         [](uint32_t word) { return static_cast<float>(word >> 8) * 0x1p-24F; });
  return values;
}

/// The Box-Muller transform, on each pair. The radii have a loop of their own, which is vectorised.
void to_normal(std::span<float> values) {
  for (size_t i = 0; i < values.size(); i += 2) {
    values[i] = std::sqrt(-2 * internal::elementary::log(1 - values[i]));
  }
  for (size_t i = 0; i < values.size(); i += 2) {
    const float radius = values[i];
    const float angle = 2 * std::numbers::pi_v<float> * values[i + 1];
    const auto [sin, cos] = internal::elementary::sin_cos_pi(angle * std::numbers::inv_pi);
    values[i] = radius * static_cast<float>(cos);
    values[i + 1] = radius * static_cast<float>(sin);
  }
}

}  // namespace

void CpuBackend::random(Tensor& out, Distribution distribution, const internal::RandomKey& key) {
  auto* elements = out.mutable_data<float>();
  parallel_for(Pieces(out.numel(), elements_per_task), [&](Range range) {
    std::array<float, 256> buffer;
    for (int64_t first = range.begin; first < range.end; first += std::ssize(buffer)) {
      const int64_t count = std::min(std::ssize(buffer), range.end - first);
      const std::span values = std::span(buffer).first(round_up(count, 4));
      for (int64_t i = 0; i < count; i += 4) {
        std::ranges::copy(uniform_block(key.value, (first + i) / 4), &values[i]);
      }
      if (distribution == Distribution::normal) to_normal(values);
      std::copy_n(values.begin(), count, elements + first);
    }
  });
}

}  // namespace lockstep::cpu
