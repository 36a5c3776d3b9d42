#include "compare.h"

#include <algorithm>
#include <cmath>

namespace grader {
namespace {

bool is_close(float a, float b) {
  return std::abs(a - b) <= 1e-6f * (1 + std::abs(b));
}

/// Such as "[2, 0]".
std::string index_of(int64_t position, const Shape& shape) {
  std::vector<int64_t> index(shape.size());
  for (int dim = shape.size() - 1; dim >= 0; --dim) {
    index[dim] = position % shape[dim];
    position /= shape[dim];
  }
  return fmt::format("[{}]", fmt::join(index, ", "));
}

std::string likely_mistake(const std::vector<float>& actual, const std::vector<float>& expected,
                           const std::vector<int64_t>& wrong,
                           const std::vector<Suspect>& suspects) {
  const auto explains = [&](const std::vector<float>& values) {
    return std::ranges::all_of(wrong, [&](int64_t i) { return is_close(actual[i], values[i]); });
  };
  if (explains(expected)) {
    return "only the rounding differs, so the arithmetic is in another order than the task's. "
           "Add first, and then divide by the number of ranks.";
  }
  for (const Suspect& suspect : suspects) {
    if (explains(suspect.value.to_vector())) return suspect.mistake;
  }
  if (std::ranges::is_permutation(actual, expected)) {
    return "the right values are in the wrong places. A convolution's weight is channels-last in "
           "memory, so go by reshape(), and not by data().";
  }
  return {};
}

}  // namespace

void expect_equal(const std::string& what, const Tensor& actual, const Tensor& expected,
                  const std::vector<Suspect>& suspects) {
  if (!actual.defined()) fail(what + " is undefined.");
  if (actual.shape() != expected.shape() || actual.dtype() != expected.dtype()) {
    fail(fmt::format("{} is {}{}, but should be {}{}.", what, actual.dtype(), actual.shape(),
                     expected.dtype(), expected.shape()));
  }
  const std::vector<float> got = actual.to_vector();
  const std::vector<float> wanted = expected.to_vector();
  std::vector<int64_t> wrong;
  for (int64_t i = 0; i < std::ssize(got); ++i) {
    if (got[i] != wanted[i]) wrong.push_back(i);
  }
  if (wrong.empty()) return;
  const int64_t first = wrong.front();
  fail(fmt::format("{} has {} at element {}, where it should have {}. Wrong: {} of {}.", what,
                   got[first], index_of(first, actual.shape()), wanted[first], wrong.size(),
                   count_of(actual.numel(), "element")),
       likely_mistake(got, wanted, wrong, suspects));
}

bool are_equal(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && a.to_vector() == b.to_vector();
}

}  // namespace grader
