#pragma once

#include <array>
#include <cstddef>
#include <numbers>

#include "cpu/simd/fma.h"

/// Elementary functions of vectors, with the same bits on every instruction set. They fuse their
/// multiply-adds, so they round otherwise than those of lockstep/internal/elementary.h.
namespace lockstep::cpu::LOCKSTEP_ISA {

using BitsVec = uint32_t __attribute__((vector_size(sizeof(Vec))));

/// terms[0] + terms[1] x + terms[2] x^2 + ..., by Horner's rule.
template <size_t Count>
[[gnu::always_inline]] inline Vec polynomial(const std::array<float, Count>& terms, Vec x) {
  Vec sum = broadcast(terms[Count - 1]);
#pragma GCC unroll 16
  for (size_t i = 2; i <= Count; ++i) sum = fma(sum, x, broadcast(terms[Count - i]));
  return sum;
}

/// exp(x) within 1 ulp, for x from -86.5 to 89, or NaN.
[[gnu::always_inline]] inline Vec exp_in_range(Vec x) {
  // A minimax fit of 2 exp(r). The factor keeps the power of two below finite.
  constexpr std::array series{2.0F,         2.0F,          0.99999988F,   0.333330392F,
                              0.083336778F, 0.0167374965F, 0.00276292046F};
  // Adding it rounds to an integer k, and leaves k + 126 in the low bits of the sum.
  constexpr float rounder = 0x1.8p23F + 126;
  constexpr float ln2_high = std::numbers::ln2_v<float>;
  constexpr auto ln2_low = static_cast<float>(std::numbers::ln2 - ln2_high);

  const Vec rounded = fma(std::numbers::log2e_v<float>, x, broadcast(rounder));
  const Vec k = rounded - rounder;
  const Vec r = fma(-ln2_low, k, fma(-ln2_high, k, x));
  return polynomial(series, r) * Vec(BitsVec(rounded) << 23);
}

/// Zero below -86.5, so that no result is subnormal, which is slow on some processors.
[[gnu::always_inline]] inline Vec exp(Vec x) {
  const Vec result = exp_in_range(x > 89.0F ? broadcast(89) : x);
  return x < -86.5F ? Vec{} : result;
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
