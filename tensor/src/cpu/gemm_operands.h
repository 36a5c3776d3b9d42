#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "lockstep/tensor/tensor.h"

#include "cpu/simd/kernels.h"

/// The tables and the padding that a Gemm asks for.
namespace lockstep::cpu {

/// Where the rows or the columns of a matrix start.
using Offsets = std::vector<int64_t>;

inline Offsets multiples_of(int64_t step, int64_t count) {
  Offsets offsets(count);
  for (int64_t i = 0; i < count; ++i) offsets[i] = i * step;
  return offsets;
}

/// A matrix in memory, each of whose strips is one stretch.
struct StripLayout {
  // An odd number of cache lines keeps the strips of a row in different cache sets.
  StripLayout(int64_t rows, int64_t columns)
      : strip_step((rows | 1) * max_lanes), floats(divide_up(columns, max_lanes) * strip_step) {}

  Strips<float> at(float* memory) const { return {memory, max_lanes, strip_step}; }

  Offsets column_offsets(int64_t count) const {
    Offsets offsets(count);
    for (int64_t i = 0; i < count; ++i) offsets[i] = i / max_lanes * strip_step + i % max_lanes;
    return offsets;
  }

  int64_t strip_step;
  int64_t floats;
};

/// Empty if there is no bias.
inline std::vector<float> padded_bias(const Tensor& bias) {
  if (!bias.defined()) return {};
  std::vector<float> padded(round_up(bias.numel(), max_lanes));
  std::copy_n(bias.contiguous().data<float>(), bias.numel(), padded.begin());
  return padded;
}

inline Span span_of(Rows<const float> corner, int64_t rows, int64_t columns) {
  if (columns == corner.step) return {corner.first, rows * columns};
  return {corner.first, columns, rows, corner.step};
}

/// One of `parts` equal parts.
inline Span part_of(Span whole, int64_t part, int64_t parts) {
  if (whole.rows != 1) {
    const int64_t top = whole.rows * part / parts;
    return {whole.first + top * whole.row_step, whole.floats, whole.rows * (part + 1) / parts - top,
            whole.row_step};
  }
  const int64_t begin = whole.floats * part / parts;
  return {whole.first + begin, whole.floats * (part + 1) / parts - begin};
}

}  // namespace lockstep::cpu
