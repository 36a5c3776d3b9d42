#pragma once

#include <algorithm>

#include "cpu/gemm_operands.h"
#include "cpu/images.h"

/// How the Winograd convolutions number their tiles, and lay out their planes.
namespace lockstep::cpu {

/// The size of planes in memory. The padding keeps rows and planes in different cache sets.
struct PlaneSize {
  PlaneSize(const WinogradForm& form, int64_t rows, int64_t columns)
      : row_step(round_up(columns, max_lanes) + (columns > panel_width ? max_lanes : 0)),
        plane_step(rows * row_step + max_lanes),
        floats(form.planes * plane_step) {}

  Planes at(float* memory) const { return {memory, plane_step, row_step}; }

  int64_t row_step;
  int64_t plane_step;
  int64_t floats;
};

inline Planes from_element(Planes planes, int64_t row, int64_t column) {
  planes.first += row * planes.row_step + column;
  return planes;
}

/// Runs `product`, which has the sizes and the tables, on each of the planes.
inline void multiply_planes(const WinogradForm& form, const Planes& c, const Planes& a,
                            const Planes& b, Gemm product) {
  product.c.first = c.first;
  product.a.first = a.first;
  product.b = {b.first, b.row_step};
  product.repeat = {form.planes, c.plane_step, a.plane_step, b.plane_step};
  kernels().gemm(product);
}

/// The forms for stride 2 have over twice the planes, so half as many tiles fit in a cache.
inline int64_t tiles_that_fit(const WinogradForm& form, int64_t at_stride_one) {
  return form.input_step == form.output_step ? at_stride_one : at_stride_one / 2;
}

inline Tiling tiling_of(const WinogradForm& form, const Tensor& output) {
  return {divide_up(output.size(2), form.output_step), divide_up(output.size(3), form.output_step)};
}

/// The rows of pixels under tiles that are `step` apart, which is about what these read or write.
template <typename T>
Span rows_under(Range tiles, const Tiling& tiling, int64_t step, const Images<T>& images) {
  const auto start_of = [&](int64_t tile) {
    const int64_t row = divide_up(tile, tiling.columns);
    return images.pixel(row / tiling.rows, std::min(row % tiling.rows * step, images.height), 0);
  };
  return {start_of(tiles.begin), start_of(tiles.end) - start_of(tiles.begin)};
}

}  // namespace lockstep::cpu
