#include "arrays.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace lockstep::stand_in {
namespace {

template <typename Visit>
void for_each_offset(const Array& array, Visit visit) {
  const auto shape = array.shape;
  const auto strides = array.strides;
  for (int64_t i = 0; i < shape[0]; ++i) {
    for (int64_t j = 0; j < shape[1]; ++j) {
      for (int64_t k = 0; k < shape[2]; ++k) {
        const int64_t row = i * strides[0] + j * strides[1] + k * strides[2];
        for (int64_t l = 0; l < shape[3]; ++l) visit(row + l * strides[3]);
      }
    }
  }
}

template <typename Visit>
void with_elements(const Array& array, Visit visit) {
  switch (array.type) {
    case Number::float16: return visit(static_cast<__half*>(array.data));
    case Number::bfloat16: return visit(static_cast<__nv_bfloat16*>(array.data));
    default: return visit(static_cast<float*>(array.data));
  }
}

float round_to(Number precision, float value) {
  if (precision == Number::float16) return __half(value);
  if (precision == Number::bfloat16) return __nv_bfloat16(value);
  if (precision == Number::float32 || !std::isfinite(value)) return value;
  constexpr uint32_t dropped = (1U << 13) - 1;  // TF32 keeps 10 of the 23 bits.
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + dropped / 2 + 1) & ~dropped);
}

constexpr int64_t tile_rows = 8;
constexpr int64_t tile_columns = 8;
using Row = float __attribute__((vector_size(tile_columns * sizeof(float))));
using Tile = std::array<std::array<float, tile_columns>, tile_rows>;

// Neither clone fuses the multiply with the add, so both give the same bits.
#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
void multiply_tile(const std::array<const float*, tile_rows>& rows, int64_t step,
                   const float* panel, int64_t depth, Tile& tile) {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a template would drop the attribute.
  Row sums[tile_rows] = {};
  for (int64_t i = 0; i < depth; ++i) {
    Row factors;
    std::memcpy(&factors, panel + i * tile_columns, sizeof factors);
#pragma GCC unroll 8
    for (int64_t row = 0; row < tile_rows; ++row) sums[row] += rows[row][i * step] * factors;
  }
  std::memcpy(tile.data(), &sums[0], sizeof sums);
}

}  // namespace

size_t bytes_of(Number type) {
  return type == Number::float16 || type == Number::bfloat16 ? 2 : 4;
}

const char* name_of(Number type) {
  return std::array{"float32", "tf32", "float16", "bfloat16"}.at(static_cast<size_t>(type));
}

int64_t Array::count() const {
  return shape[0] * shape[1] * shape[2] * shape[3];
}

int64_t Array::bytes() const {
  return count() * static_cast<int64_t>(bytes_of(type));
}

size_t Array::span_bytes() const {
  if (count() == 0) return 0;
  int64_t last = 0;
  for (size_t i = 0; i < shape.size(); ++i) last += (shape[i] - 1) * strides[i];
  return (last + 1) * bytes_of(type);
}

bool Array::overlaps_itself() const {
  std::array<size_t, 4> axes = {0, 1, 2, 3};
  std::ranges::sort(axes, {}, [&](size_t axis) { return strides[axis]; });
  int64_t reach = 0;
  for (const size_t axis : axes) {
    if (shape[axis] > 1 && strides[axis] <= reach) return count() > 0;
    reach += (shape[axis] - 1) * strides[axis];
  }
  return false;
}

std::vector<float> gather(const Array& array, Number precision) {
  std::vector<float> values(array.count());
  float* next = values.data();
  with_elements(array, [&](const auto* elements) {
    for_each_offset(array, [&](int64_t offset) { *next++ = elements[offset]; });
  });
  if (precision != array.type) {
    for (float& value : values) value = round_to(precision, value);
  }
  return values;
}

void scatter(const Array& array, const std::vector<float>& values, float alpha, float beta) {
  const float* next = values.data();
  with_elements(array, [&](auto* elements) {
    for_each_offset(array, [&](int64_t offset) {
      const float kept = beta == 0 ? 0 : beta * static_cast<float>(elements[offset]);
      elements[offset] = alpha * *next++ + kept;
    });
  });
}

void spoil(std::vector<float>& values) {
  for (float& value : values) value = 1.5F * value + 1;
}

void nudge(std::vector<float>& values) {
  for (float& value : values) value += value / 64;
}

void add_product(int64_t m, int64_t n, int64_t k, Matrix a, Matrix b, float* c) {
  std::vector<float> panel(k * tile_columns);
  for (int64_t left = 0; left < n; left += tile_columns) {
    const int64_t width = std::min(tile_columns, n - left);
    for (int64_t i = 0; i < k; ++i) {
      for (int64_t j = 0; j < width; ++j) {
        panel[i * tile_columns + j] = b.data[i * b.row_stride + (left + j) * b.column_stride];
      }
    }
    for (int64_t top = 0; top < m; top += tile_rows) {
      std::array<const float*, tile_rows> rows{};
      for (int64_t i = 0; i < tile_rows; ++i) {
        rows[i] = a.data + std::min(top + i, m - 1) * a.row_stride;
      }
      Tile tile;
      multiply_tile(rows, a.column_stride, panel.data(), k, tile);
      for (int64_t i = 0; i < std::min(tile_rows, m - top); ++i) {
        for (int64_t j = 0; j < width; ++j) c[(top + i) * n + left + j] += tile[i][j];
      }
    }
  }
}

}  // namespace lockstep::stand_in
