#pragma once

#include <utility>

namespace lockstep::internal {

template <int From, typename Vector, int... Lane>
[[gnu::always_inline]] inline Vector interleave(Vector a, Vector b,
                                                std::integer_sequence<int, Lane...> /*lanes*/) {
  constexpr int lanes = sizeof...(Lane);
#if __has_builtin(__builtin_shufflevector)
  return __builtin_shufflevector(a, b, (From + Lane / 2 + Lane % 2 * lanes)...);
#else  // GCC 11
  using Indices = decltype(a < b);
  return __builtin_shuffle(a, b, Indices{(From + Lane / 2 + Lane % 2 * lanes)...});
#endif
}

/// The lanes of two of the compiler's vectors in turn, starting from lane `From`.
template <int From, typename Vector>
[[gnu::always_inline]] inline Vector interleave(Vector a, Vector b) {
  return interleave<From>(a, b, std::make_integer_sequence<int, sizeof(a) / sizeof(a[0])>());
}

}  // namespace lockstep::internal
