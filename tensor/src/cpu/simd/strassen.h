#pragma once

#include "cpu/simd/kernels.h"

/// One level of Strassen's algorithm, in Winograd's form: the product of two blocks from seven
/// products of sums of their quarters, and not eight. The sizes here decide the bits.
namespace lockstep::cpu::strassen {

constexpr int64_t block_side = 96;
constexpr int64_t block_depth = 192;
/// Of the seven factors that one block becomes.
constexpr int64_t packed_floats = 7 * (block_side / 2) * (block_depth / 2);

/// c = left x right + bias, or c += left x right, with `block_side` columns.
struct Product {
  Rows<float> c;
  const float* left;
  const float* right;
  bool is_left_by_terms;  ///< Whether pack_left_by_terms() made it.
  int64_t rows;
  int64_t depth;
  bool accumulate;
  const float* bias;  ///< Read unless it accumulates.
  std::array<Span, 4> needed_soon;
};

struct Kernels {
  /// Each row of `from` has `depth` terms, a multiple of 2 x `max_lanes`.
  void (*pack_left_by_rows)(float* to, Rows<const float> from, int64_t rows, int64_t depth);
  // For these two, each row of `from` is a term, of `block_side` floats.
  void (*pack_left_by_terms)(float* to, Rows<const float> from, int64_t depth);
  void (*pack_right)(float* to, Rows<const float> from, int64_t depth);
  void (*multiply)(const Product&);
};

}  // namespace lockstep::cpu::strassen
