#include "vision/balance.h"

#include <algorithm>
#include <utility>

#include "lockstep/internal/elementary.h"

namespace lockstep::vision {

std::vector<int64_t> balanced_draw(std::vector<std::vector<int64_t>> samples_by_class,
                                   int64_t epoch, Rng rng) {
  std::erase_if(samples_by_class, [](const auto& samples) { return samples.empty(); });
  int64_t total = 0;
  for (std::vector<int64_t>& samples : samples_by_class) {
    total += std::ssize(samples);
    // std::shuffle would differ between standard libraries.
    for (int64_t i = std::ssize(samples) - 1; i > 0; --i)
      std::swap(samples[i], samples[rng.below(i + 1)]);
  }

  // The classes take turns, all through the run.
  const int64_t classes = std::ssize(samples_by_class);
  std::vector<int64_t> drawn(total);
  for (int64_t i = 0; i < total; ++i) {
    const int64_t turn = epoch * total + i;
    const std::vector<int64_t>& samples = samples_by_class[turn % classes];
    drawn[i] = samples[turn / classes % std::ssize(samples)];
  }
  return drawn;
}

Tensor logit_offsets(const std::vector<std::vector<int64_t>>& samples_by_class, double tau) {
  size_t largest = 1;
  for (const auto& samples : samples_by_class) largest = std::max(largest, samples.size());
  std::vector<float> offsets;
  offsets.reserve(samples_by_class.size());
  for (const auto& samples : samples_by_class) {
    // A class with no pictures is not to be favoured.
    const double share =
        samples.empty() ? 1 : static_cast<double>(samples.size()) / static_cast<double>(largest);
    offsets.push_back(static_cast<float>(tau * internal::elementary::log(share)));
  }
  return Tensor::from(offsets);
}

}  // namespace lockstep::vision
