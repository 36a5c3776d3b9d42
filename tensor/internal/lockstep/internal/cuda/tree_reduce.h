#pragma once

#include <cstddef>
#include <cstdint>

#include "lockstep/internal/cuda/runtime.h"

namespace lockstep::cuda {

enum class Combine { add, max, min };

/// An array of `count` elements from each of `ranks` ranks.
struct RankTerms {
  DType dtype;
  int64_t count;
  int ranks;
  int own_rank;
  std::byte* own;
  std::byte* others;  ///< One after another, in the order of their ranks.
};

/// Combines neighbouring ranks in pairs, then those results in pairs, and so on, and leaves the
/// result over `divisor` in `own`. It overwrites the others.
void tree_reduce(const Stream& stream, const RankTerms& terms, Combine combine, int divisor);

}  // namespace lockstep::cuda
