#include "transport/tree_reduce.h"

#include <array>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstring>

#include "lockstep/internal/dispatch.h"

#include "transport/cache_lines.h"

namespace lockstep::dist::internal {
namespace {

using lockstep::internal::Combine;
using lockstep::internal::Merge;
using lockstep::internal::Reduction;

/// The whole tree runs on what fits the registers, so that all its arrays stream in at once.
constexpr int64_t block_size = 32;

template <typename T>
auto widen(T value) {
  if constexpr (std::integral<T>) {
    return static_cast<int64_t>(value);
  } else {
    return static_cast<float>(value);
  }
}

template <typename T, typename Function>
void reduce_blocks(const Reduction& reduction, std::span<std::byte* const> copies,
                   Function combine) {
  using Wide = decltype(widen(T()));
  const auto divisor = static_cast<Wide>(reduction.divisor);
  // The reciprocal of a power of two is exact, so the faster product has the quotient's bits.
  const bool multiplies =
      std::floating_point<Wide> && std::has_single_bit(static_cast<unsigned>(reduction.divisor));
  const Wide reciprocal = 1 / divisor;
  const auto inner_merges = std::span(reduction.merges).first(reduction.merges.size() - 1);
  const Merge last_merge = reduction.merges.back();

  const auto reduce_block = [&](int64_t begin, auto count) {
    const auto merge_to = [&](T* out, const Merge& merge) {
      const T* left = reinterpret_cast<const T*>(merge.into) + begin;
      const T* right = reinterpret_cast<const T*>(merge.from) + begin;
      prefetch_after(left, block_size * sizeof(T));
      prefetch_after(right, block_size * sizeof(T));
      for (int64_t i = 0; i < count; ++i)
        out[i] = static_cast<T>(combine(widen(left[i]), widen(right[i])));
    };
    for (const Merge& merge : inner_merges)
      merge_to(reinterpret_cast<T*>(merge.into) + begin, merge);
    std::array<T, block_size> block{};
    merge_to(block.data(), last_merge);
    if (multiplies) {
      for (T& value : block) value = static_cast<T>(widen(value) * reciprocal);
    } else {
      for (T& value : block) value = static_cast<T>(widen(value) / divisor);
    }
    const auto store = [&](std::byte* array) {
      std::memcpy(array + begin * sizeof(T), block.data(), count * sizeof(T));
    };
    store(reduction.result);
    for (std::byte* copy : copies) store(copy);
  };
  int64_t begin = 0;
  for (; begin + block_size <= reduction.count; begin += block_size)
    reduce_block(begin, std::integral_constant<int64_t, block_size>());
  if (begin < reduction.count) reduce_block(begin, reduction.count - begin);
}

}  // namespace

void tree_reduce(const Reduction& reduction, std::span<std::byte* const> copies) {
  const auto add = [](auto a, auto b) { return a + b; };
  const auto larger = [](auto a, auto b) { return a > b || std::isnan(a) ? a : b; };
  const auto smaller = [](auto a, auto b) { return a < b || std::isnan(a) ? a : b; };
  lockstep::internal::with_element_type(reduction.dtype, [&]<typename T>(T) {
    switch (reduction.combine) {
      case Combine::add: return reduce_blocks<T>(reduction, copies, add);
      case Combine::max: return reduce_blocks<T>(reduction, copies, larger);
      case Combine::min: return reduce_blocks<T>(reduction, copies, smaller);
    }
  });
}

}  // namespace lockstep::dist::internal
