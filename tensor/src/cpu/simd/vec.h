#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(LOCKSTEP_NEON)
#include <arm_neon.h>
#endif

/// The compiler's vector type at this instruction set's width. Arithmetic, comparisons and ?: work
/// on it lane by lane, and a float beside it is broadcast.
namespace lockstep::cpu::LOCKSTEP_ISA {

#if defined(__AVX512F__)
constexpr int lanes = 16;
constexpr int vector_registers = 32;
#elif defined(__AVX2__)
constexpr int lanes = 8;
constexpr int vector_registers = 16;
#elif defined(__aarch64__)
constexpr int lanes = 4;
constexpr int vector_registers = 32;
#else
constexpr int lanes = 4;
constexpr int vector_registers = 16;
#endif

using Vec = float __attribute__((vector_size(lanes * sizeof(float))));
using IntVec = int32_t __attribute__((vector_size(lanes * sizeof(float))));

inline Vec load(const float* address) {
  Vec vector;
  std::memcpy(&vector, address, sizeof(vector));
  return vector;
}

inline void store(float* address, Vec vector) {
  std::memcpy(address, &vector, sizeof(vector));
}

/// Into the second-level cache. Any address will do.
inline void prefetch(const void* address) {
  __builtin_prefetch(address, 0, 2);
}

inline Vec broadcast(float value) {
  return value - Vec{};  // A sum would lose the sign of a zero.
}

// fma(a, b, c) is a x b + c, rounded once. The compiler fuses nothing else.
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

/// Lane i of the result is lane sources[i] of `vector`.
inline Vec permute(Vec vector, IntVec sources) {
#if defined(__AVX512F__)
  // The form without a mask trips -Wmaybe-uninitialized in GCC 12.
  return _mm512_maskz_permutexvar_ps(0xFFFF, __m512i(sources), vector);
#elif defined(__AVX2__)
  return _mm256_permutevar8x32_ps(vector, __m256i(sources));
#else
  return Vec{vector[sources[0]], vector[sources[1]], vector[sources[2]], vector[sources[3]]};
#endif
}

/// Accesses whole vectors.
struct AllLanes {
  static Vec load(const float* address) { return LOCKSTEP_ISA::load(address); }
  static void store(float* address, Vec vector) { LOCKSTEP_ISA::store(address, vector); }
};

/// Accesses the first `count` lanes only. The others load as zeros.
class FirstLanes {
 public:
#if defined(__AVX512F__)
  explicit FirstLanes(int64_t count) : mask_(static_cast<__mmask16>((1U << count) - 1)) {}
  Vec load(const float* address) const { return _mm512_maskz_loadu_ps(mask_, address); }
  void store(float* address, Vec vector) const { _mm512_mask_storeu_ps(address, mask_, vector); }

 private:
  __mmask16 mask_;
#elif defined(__AVX2__)
  explicit FirstLanes(int64_t count) : count_(count) {}

  Vec load(const float* address) const {
    const IntVec mask = IntVec{0, 1, 2, 3, 4, 5, 6, 7} < static_cast<int32_t>(count_);
    return _mm256_maskload_ps(address, __m256i(mask));
  }

  /// In pieces, because a masked store takes a dozen cycles on AMD's processors.
  void store(float* address, Vec vector) const {
    if (count_ == lanes) return AllLanes::store(address, vector);
    __m128 rest = _mm256_castps256_ps128(vector);
    if ((count_ & 4) != 0) {
      _mm_storeu_ps(address, rest);
      rest = _mm256_extractf128_ps(vector, 1);
    }
    if ((count_ & 2) != 0) {
      _mm_storel_pi(reinterpret_cast<__m64*>(address + (count_ & 4)), rest);
      rest = _mm_movehl_ps(rest, rest);
    }
    if ((count_ & 1) != 0) _mm_store_ss(address + count_ - 1, rest);
  }

 private:
  int64_t count_;
#else
  explicit FirstLanes(int64_t count) : count_(count) {}

  Vec load(const float* address) const {
    const auto lane = [&](int i) { return i < count_ ? address[i] : 0.0F; };
    return Vec{lane(0), lane(1), lane(2), lane(3)};
  }

  void store(float* address, Vec vector) const {
    for (int i = 0; i < lanes; ++i) {
      if (i < count_) address[i] = vector[i];
    }
  }

 private:
  int64_t count_;
#endif
};

/// Covers `count` floats by calls of body(offset, AllLanes or FirstLanes).
template <typename Body>
[[gnu::always_inline]] inline void for_each_vector(int64_t count, const Body& body) {
  int64_t offset = 0;
  for (; offset + lanes <= count; offset += lanes) body(offset, AllLanes());
  if (offset < count) body(offset, FirstLanes(count - offset));
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
