#pragma once

#include <optional>

#include "lockstep/autograd/variable.h"

namespace lockstep {

/// Mixed precision. While one lives, this thread's convolutions, linear() and matmul() convert
/// their variables to `dtype`, so the layers after them see that type too. Parameters and their
/// gradients stay float32, as do batch norm's statistics and the loss. Backward follows the types
/// of the forward pass, and needs no scope.
class Autocast {
 public:
  /// With no type, it turns an outer scope off.
  explicit Autocast(std::optional<DType> dtype);
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

 private:
  std::optional<DType> outer_;
};

/// The type of the innermost scope.
std::optional<DType> autocast_dtype();

/// `x` in that type, if there is one and `x` holds floating-point numbers.
Variable autocast(const Variable& x);

}  // namespace lockstep
