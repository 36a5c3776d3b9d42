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

/// For the lower two lanes. The product is exact in double. An inexact sum is rounded to its odd
/// neighbour, so that rounding it again, to float, gives what one rounding would.
inline __m128 fma_through_double(__m128 a, __m128 b, __m128 c) {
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

/// Without the instruction, the C library's fmaf is many times slower than this.
[[gnu::noinline]] inline Vec fma(Vec a, Vec b, Vec c) {
  return _mm_movelh_ps(
      fma_through_double(a, b, c),
      fma_through_double(_mm_movehl_ps(a, a), _mm_movehl_ps(b, b), _mm_movehl_ps(c, c)));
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
