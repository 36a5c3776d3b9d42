#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>

#include "lockstep/tensor/tensor.h"

namespace lockstep::internal {

/// The fewest nested loops that visit a result in the order of its memory, along with the inputs
/// that are broadcast to it. Operand 0 is the result.
struct Axes {
  static constexpr int max_operands = 4;

  struct Axis {
    int64_t size = 1;
    std::array<int64_t, max_operands> steps{};  ///< In elements.
  };

  int count = 0;  ///< At least 1.
  std::array<Axis, Shape::max_size> innermost_first{};
};

Axes merge_axes(const Tensor& out, std::initializer_list<Tensor> inputs);

}  // namespace lockstep::internal
