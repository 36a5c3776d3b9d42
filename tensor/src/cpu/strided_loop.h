#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>

#include "lockstep/tensor/tensor.h"

#include "axes.h"

namespace lockstep::cpu {

/// A stretch of `count` elements that are evenly spaced in every operand. Operand 0 is the result.
struct Run {
  static constexpr int max_operands = internal::Axes::max_operands;

  template <typename T>
  T* first(int operand) const {
    return reinterpret_cast<T*>(addresses[operand]);
  }

  std::array<std::byte*, max_operands> addresses;
  std::array<int64_t, max_operands> steps;  ///< In elements.
  int64_t count;
};

/// Covers `out` with the longest runs that the strides allow, on all threads. The inputs are
/// broadcast to it.
void for_each_run(Tensor& out, std::initializer_list<Tensor> inputs,
                  const std::function<void(const Run&)>& body);

}  // namespace lockstep::cpu
