#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "cpu/gemm_operands.h"

/// How the Winograd convolutions lay out their planes.
namespace lockstep::cpu {

/// Planes in memory. An odd number of cache lines keeps them in different cache sets.
struct PlaneLayout {
  /// For the operands of a product.
  static PlaneLayout in_strips(int64_t points, int64_t rows, int64_t columns) {
    const StripLayout plane(rows, columns);
    return {points * points, {nullptr, max_lanes, plane.strip_step}, plane.floats | max_lanes};
  }

  /// For its result.
  static PlaneLayout in_rows(int64_t points, int64_t rows, int64_t columns) {
    const int64_t row_step = round_up(columns, max_lanes);
    return {points * points, {nullptr, row_step}, rows * row_step | max_lanes};
  }

  Planes at(float* memory) const {
    return {{memory, plane.row_step, plane.strip_step}, plane_step};
  }
  int64_t floats() const { return planes * plane_step; }

  int64_t planes;
  Strips<float> plane;
  int64_t plane_step;
};

/// The planes of a tile and of a filter that meet in a product.
struct PlanePair {
  int64_t tile;
  int64_t filter;
};

/// All of them, in the order of the filter's planes.
inline std::vector<PlanePair> plane_pairs(const WinogradForm& form) {
  const auto filter_point = [&](int64_t point) { return std::min(point, form.filter_points - 1); };
  std::vector<PlanePair> pairs(form.points * form.points);
  for (int64_t plane = 0; plane < std::ssize(pairs); ++plane) {
    pairs[plane] = {plane, filter_point(plane / form.points) * form.filter_points +
                               filter_point(plane % form.points)};
  }
  std::ranges::sort(pairs, {}, [](PlanePair pair) { return std::pair(pair.filter, pair.tile); });
  return pairs;
}

inline Strips<float> plane_of(const Planes& planes, int64_t plane) {
  Strips<float> strips = planes.first;
  strips.first += plane * planes.plane_step;
  return strips;
}

inline Span span_of(const Planes& planes, int64_t plane) {
  return {plane_of(planes, plane).first, planes.plane_step};
}

/// The forms for stride 2 have over twice the planes, so half as many tiles fit in a cache.
/// The weight's gradient cuts its sums by this, so changing it changes bits.
inline int64_t tiles_that_fit(const WinogradForm& form, int64_t at_stride_one) {
  return form.input_step == form.output_step ? at_stride_one : at_stride_one / 2;
}

}  // namespace lockstep::cpu
