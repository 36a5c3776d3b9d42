#include "transport/tree_reduce.h"

#include <algorithm>
#include <cmath>
#include <concepts>

#include "lockstep/internal/dispatch.h"

namespace lockstep::dist::internal {
namespace {

/// The whole tree runs on this many elements at a time, while they are in the cache.
constexpr size_t block_size = 2048;

template <typename T>
auto widen(T value) {
  if constexpr (std::integral<T>) {
    return static_cast<int64_t>(value);
  } else {
    return static_cast<float>(value);
  }
}

template <typename T, typename Combine, typename Finish>
void reduce_blocks(std::span<std::byte> result, std::span<std::byte* const> terms, Combine combine,
                   Finish finish) {
  const size_t count = result.size() / sizeof(T);
  for (size_t begin = 0; begin < count; begin += block_size) {
    const size_t end = std::min(begin + block_size, count);
    for (size_t distance = 1; distance < terms.size(); distance *= 2) {
      for (size_t rank = 0; rank + distance < terms.size(); rank += 2 * distance) {
        auto* left = reinterpret_cast<T*>(terms[rank]);
        const auto* right = reinterpret_cast<const T*>(terms[rank + distance]);
        for (size_t i = begin; i < end; ++i) {
          left[i] = static_cast<T>(combine(widen(left[i]), widen(right[i])));
        }
      }
    }
    const auto* root = reinterpret_cast<const T*>(terms[0]);
    auto* out = reinterpret_cast<T*>(result.data());
    for (size_t i = begin; i < end; ++i) out[i] = static_cast<T>(finish(widen(root[i])));
  }
}

}  // namespace

void tree_reduce(std::span<std::byte> result, std::span<std::byte* const> terms, DType dtype,
                 ReduceOp op) {
  const auto add = [](auto a, auto b) { return a + b; };
  const auto larger = [](auto a, auto b) { return a > b || std::isnan(a) ? a : b; };
  const auto smaller = [](auto a, auto b) { return a < b || std::isnan(a) ? a : b; };
  const auto keep = [](auto total) { return total; };
  const auto divide = [ranks = terms.size()]<typename V>(V total) {
    return total / static_cast<V>(ranks);
  };
  lockstep::internal::with_element_type(dtype, [&]<typename T>(T) {
    switch (op) {
      case ReduceOp::sum: return reduce_blocks<T>(result, terms, add, keep);
      case ReduceOp::average: return reduce_blocks<T>(result, terms, add, divide);
      case ReduceOp::max: return reduce_blocks<T>(result, terms, larger, keep);
      case ReduceOp::min: return reduce_blocks<T>(result, terms, smaller, keep);
    }
  });
}

}  // namespace lockstep::dist::internal
