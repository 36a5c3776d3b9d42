#include "transforms/blend.h"

#include <algorithm>
#include <array>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "lockstep/internal/interleave.h"

namespace lockstep::data {
namespace {

constexpr int32_t one_half = 1 << (weight_bits - 1);

#ifdef __x86_64__
[[gnu::target("avx2")]] void blend_lines_avx2(const uint8_t* lines, int64_t size,
                                              std::span<const int32_t> weights, uint8_t* out) {
  for (int64_t i = 0; i < size; i += block) {
    __m256i low = _mm256_set1_epi32(one_half);
    __m256i high = low;
    const uint8_t* in = lines + i;
    for (const int32_t weight : weights) {
      const __m256i factor = _mm256_set1_epi32(weight);
      const __m256i first = _mm256_cvtepu8_epi32(_mm_loadu_si64(in));
      const __m256i second = _mm256_cvtepu8_epi32(_mm_loadu_si64(in + 8));
      low = _mm256_add_epi32(low, _mm256_mullo_epi32(first, factor));
      high = _mm256_add_epi32(high, _mm256_mullo_epi32(second, factor));
      in += size;
    }
    const __m256i words = _mm256_packus_epi32(_mm256_srli_epi32(low, weight_bits),
                                              _mm256_srli_epi32(high, weight_bits));
    const __m128i bytes =
        _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    // Packing works within each half of a register, which swaps the two middle quarters.
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out + i), _mm_shuffle_epi32(bytes, 0b11'01'10'00));
  }
}
#endif

}  // namespace

void blend_lines_plainly(const uint8_t* lines, int64_t size, std::span<const int32_t> weights,
                         uint8_t* out) {
  for (int64_t i = 0; i < size; i += block) {
    std::array<int32_t, block> sums{};
    const uint8_t* in = lines + i;
    for (const int32_t weight : weights) {
      for (int64_t j = 0; j < block; ++j) sums[j] += weight * in[j];
      in += size;
    }
    for (int64_t j = 0; j < block; ++j) {
      out[i + j] = std::min((sums[j] + one_half) >> weight_bits, 255);
    }
  }
}

void blend_lines(const uint8_t* lines, int64_t size, std::span<const int32_t> weights,
                 uint8_t* out) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return blend_lines_avx2(lines, size, weights, out);
#endif
  blend_lines_plainly(lines, size, weights, out);
}

void transpose_block(const uint8_t* in, int64_t in_stride, uint8_t* out, int64_t out_stride) {
  using Bytes [[gnu::vector_size(block)]] = uint8_t;
  struct Row {
    Bytes bytes;
  };
  std::array<Row, block> rows;
  for (int64_t y = 0; y < block; ++y) std::memcpy(&rows[y], in + y * in_stride, block);
  // A round rotates the eight bits of each byte's position by one, so four swap row and column.
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    std::array<Row, block> mixed;
    for (int64_t y = 0; y < block / 2; ++y) {
      const Bytes a = rows[y].bytes;
      const Bytes b = rows[y + block / 2].bytes;
      mixed[2 * y].bytes = internal::interleave<0>(a, b);
      mixed[2 * y + 1].bytes = internal::interleave<block / 2>(a, b);
    }
    rows = mixed;
  }
  for (int64_t y = 0; y < block; ++y) std::memcpy(out + y * out_stride, &rows[y], block);
}

}  // namespace lockstep::data
