#pragma once

#include "arrays.h"
#include "stand_in/control.h"

namespace lockstep::stand_in {

/// In a backward pass, the arrays that cuDNN calls dx, dw and dy take the places of x, w and y.
struct Convolution {
  Pass pass = Pass::forward;
  Array x;  ///< N, C, H, W
  Array w;  ///< K, C / groups, R, S
  Array y;  ///< N, K, P, Q
  std::array<int64_t, 2> stride = {};
  std::array<int64_t, 2> padding = {};  ///< Above and to the left. The shape of y implies the rest.
  std::array<int64_t, 2> dilation = {};
  bool flips_filter = false;
  float alpha = 1;
  float beta = 0;

  const Array& output() const;
};

/// The values for `output()`, in row-major order, from inputs that are rounded to `precision`.
std::vector<float> convolve(const Convolution& convolution, Number precision);

}  // namespace lockstep::stand_in
