#pragma once

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define LOCKSTEP_ON_THIS_DEVICE __device__
#else
#define LOCKSTEP_ON_THIS_DEVICE
#endif

namespace lockstep::internal {

/// The arguments of orthonormalize(), for either backend.
struct GramSchmidt {
  /// Each thread of a team takes every step-th element of a row, from its own `first`.
  /// total(double) adds up one number from each of them.
  template <typename Total>
  LOCKSTEP_ON_THIS_DEVICE void run(int64_t first, int64_t step, const Total& total) const {
    // Of a squared length. What is left below this share is float32's rounding, not a direction.
    constexpr double least_share = 0x1p-40;
    const auto dot = [&](const float* a, const float* b) {
      double sum = 0;
      for (int64_t i = first; i < length; i += step) sum += double{a[i]} * b[i];
      return total(sum);
    };
    for (int64_t index = 0; index < count; ++index) {
      float* row = out + index * length;
      for (int64_t i = first; i < length; i += step) row[i] = vectors[index * length + i];
      const double before = dot(row, row);
      // The second round removes what the rounding of the first leaves of nearly parallel rows.
      for (int64_t turn = 0; turn < 2 * index; ++turn) {
        const float* above = out + turn % index * length;
        const double share = dot(row, above);
        for (int64_t i = first; i < length; i += step)
          row[i] = static_cast<float>(row[i] - share * above[i]);
      }
      const double after = dot(row, row);
      if (after == 0 || after < least_share * before) {
        for (int64_t i = first; i < length; i += step)
          row[i] = fallback != nullptr ? fallback[index * length + i] : 0;
        continue;
      }
      const double factor = 1 / std::sqrt(after);
      for (int64_t i = first; i < length; i += step) row[i] = static_cast<float>(row[i] * factor);
    }
  }

  float* out;
  const float* vectors;
  const float* fallback;
  int64_t count;
  int64_t length;
};

}  // namespace lockstep::internal
