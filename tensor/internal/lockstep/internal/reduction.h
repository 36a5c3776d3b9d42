#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "lockstep/tensor/dtype.h"

namespace lockstep::internal {

enum class Combine { add, max, min };

struct Merge {
  std::byte* into;
  const std::byte* from;
};

/// How arrays of `count` elements become one: by each merge in turn, and then result = root /
/// divisor. Each partial result is rounded to the type, so that all devices give the same bits.
///
/// `root` is the last merge's `into`. Only on a GPU may `merges` be empty, to divide `root` alone:
/// the host needs a merge, and does not read `root`.
struct Reduction {
  DType dtype;
  int64_t count;
  Combine combine;
  std::vector<Merge> merges;
  const std::byte* root;
  std::byte* result;
  int divisor;
};

}  // namespace lockstep::internal
