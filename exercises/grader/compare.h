#pragma once

#include <string>
#include <vector>

#include "grader.h"

namespace grader {

/// What a usual mistake would give in place of the right tensor.
struct Suspect {
  Tensor value;
  std::string mistake;
};

/// Fails unless `actual` equals `expected` to the last bit. It names the first element that does
/// not, and the first suspect that explains all those. `what` is such as "Rank 1's weight".
void expect_equal(const std::string& what, const Tensor& actual, const Tensor& expected,
                  const std::vector<Suspect>& suspects = {});

bool are_equal(const Tensor& a, const Tensor& b);

}  // namespace grader
