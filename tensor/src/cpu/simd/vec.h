#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#ifdef __AVX2__
#include <immintrin.h>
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

/// Past the caches, where the processor can. `address` is aligned.
inline void store_nontemporal(float* address, Vec vector) {
#if defined(__AVX512F__)
  _mm512_stream_ps(address, vector);
#elif defined(__AVX2__)
  _mm256_stream_ps(address, vector);
#else
  store(address, vector);
#endif
}

/// Other threads may not see those stores before this.
inline void finish_nontemporal_stores() {
#ifdef __AVX2__
  _mm_sfence();
#endif
}

/// Into the second-level cache. Any address will do.
inline void prefetch(const void* address) {
  __builtin_prefetch(address, 0, 2);
}

inline Vec broadcast(float value) {
  return value - Vec{};  // A sum would lose the sign of a zero.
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
