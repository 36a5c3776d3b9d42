#include "transport/tree_reduce.h"

#include <algorithm>
#include <cmath>
#include <concepts>

#include "lockstep/internal/dispatch.h"

namespace lockstep::dist::internal {
namespace {

using lockstep::internal::Combine;
using lockstep::internal::Reduction;

/// The whole tree runs on this many elements at a time, while they are in the cache.
constexpr int64_t block_size = 2048;

template <typename T>
auto widen(T value) {
  if constexpr (std::integral<T>) {
    return static_cast<int64_t>(value);
  } else {
    return static_cast<float>(value);
  }
}

template <typename T, typename Function>
void reduce_blocks(const Reduction& reduction, Function combine) {
  const auto* root = reinterpret_cast<const T*>(reduction.root);
  auto* result = reinterpret_cast<T*>(reduction.result);
  const auto divisor = static_cast<decltype(widen(T()))>(reduction.divisor);
  for (int64_t begin = 0; begin < reduction.count; begin += block_size) {
    const int64_t end = std::min(begin + block_size, reduction.count);
    for (const auto& merge : reduction.merges) {
      auto* into = reinterpret_cast<T*>(merge.into);
      const auto* from = reinterpret_cast<const T*>(merge.from);
      for (int64_t i = begin; i < end; ++i) {
        into[i] = static_cast<T>(combine(widen(into[i]), widen(from[i])));
      }
    }
    for (int64_t i = begin; i < end; ++i) result[i] = static_cast<T>(widen(root[i]) / divisor);
  }
}

}  // namespace

void tree_reduce(const Reduction& reduction) {
  const auto add = [](auto a, auto b) { return a + b; };
  const auto larger = [](auto a, auto b) { return a > b || std::isnan(a) ? a : b; };
  const auto smaller = [](auto a, auto b) { return a < b || std::isnan(a) ? a : b; };
  lockstep::internal::with_element_type(reduction.dtype, [&]<typename T>(T) {
    switch (reduction.combine) {
      case Combine::add: return reduce_blocks<T>(reduction, add);
      case Combine::max: return reduce_blocks<T>(reduction, larger);
      case Combine::min: return reduce_blocks<T>(reduction, smaller);
    }
  });
}

}  // namespace lockstep::dist::internal
