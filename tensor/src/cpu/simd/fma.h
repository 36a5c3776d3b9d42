#pragma once

#include <cmath>

#include "cpu/simd/vec.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(LOCKSTEP_NEON)
#include <arm_neon.h>
#endif

/// fma(a, b, c) is a x b + c, rounded once, with any instruction set. Nothing else is fused.
namespace lockstep::cpu::LOCKSTEP_ISA {

#if defined(__AVX512F__)

inline Vec fma(Vec a, Vec b, Vec c) {
  return _mm512_fmadd_ps(a, b, c);
}

#elif defined(__AVX2__) && defined(__FMA__)

inline Vec fma(Vec a, Vec b, Vec c) {
  return _mm256_fmadd_ps(a, b, c);
}

#elif defined(LOCKSTEP_NEON)

inline Vec fma(Vec a, Vec b, Vec c) {
  return vfmaq_f32(c, a, b);
}

#elif defined(__x86_64__) && !defined(__AVX2__)

/// The product is exact in double. An inexact sum is rounded to its odd
/// neighbour, so that rounding it again, to float, gives what one rounding would.
inline __m128 lower_half_of_fma(__m128 a, __m128 b, __m128 c) {
  const __m128d product = _mm_cvtps_pd(a) * _mm_cvtps_pd(b);
  const __m128d addend = _mm_cvtps_pd(c);
  const __m128d sum = product + addend;
  const __m128d part = sum - product;
  const __m128d error = (product - (sum - part)) + (addend - part);
  // Both tests fail for the NaN that an infinite sum leaves.
  const __m128d direction = error * sum;
  const auto too_large = __m128i(_mm_cmplt_pd(direction, __m128d{}));
  const auto too_small = __m128i(_mm_cmpgt_pd(direction, __m128d{}));
  return _mm_cvtpd_ps(__m128d((__m128i(sum) + too_large) | ((too_large | too_small) & 1)));
}

[[gnu::noinline, gnu::cold]] inline Vec fma_through_double(Vec a, Vec b, Vec c) {
  return _mm_movelh_ps(
      lower_half_of_fma(a, b, c),
      lower_half_of_fma(_mm_movehl_ps(a, a), _mm_movehl_ps(b, b), _mm_movehl_ps(c, c)));
}

/// Without the instruction, the C library's fmaf is many times slower than this. Rounding to double
/// first can only do harm if it lands midway between two floats, which the bits show at once
/// unless the result is subnormal.
inline Vec fma(Vec a, Vec b, Vec c) {
  using Bits = uint32_t __attribute__((vector_size(sizeof(Vec))));
  const auto upper = [](Vec x) { return _mm_cvtps_pd(_mm_movehl_ps(x, x)); };
  const __m128d low = _mm_cvtps_pd(a) * _mm_cvtps_pd(b) + _mm_cvtps_pd(c);
  const __m128d high = upper(a) * upper(b) + upper(c);
  const Vec result = _mm_movelh_ps(_mm_cvtpd_ps(low), _mm_cvtpd_ps(high));

  const auto last_bits = Bits(_mm_shuffle_ps(Vec(low), Vec(high), _MM_SHUFFLE(2, 0, 2, 0)));
  const IntVec is_midway = last_bits << 3 == 0x80000000;
  const IntVec is_tiny = (Bits(result) << 1) - 1 < 0x01000000;
  return _mm_movemask_ps(Vec(is_midway | is_tiny)) == 0 ? result : fma_through_double(a, b, c);
}

#else

inline Vec fma(Vec a, Vec b, Vec c) {
  for (int i = 0; i < lanes; ++i) c[i] = std::fma(a[i], b[i], c[i]);
  return c;
}

#endif

inline Vec fma(float a, Vec b, Vec c) {
  return fma(broadcast(a), b, c);
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
