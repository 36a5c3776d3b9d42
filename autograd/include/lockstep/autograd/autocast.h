#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "lockstep/autograd/variable.h"

namespace lockstep {

namespace autograd::internal {
class Casts;
}

/// Mixed precision. While one lives, this thread's convolutions, linear() and matmul() convert
/// their variables to `dtype`, so the layers after them see that type too. Parameters and their
/// gradients stay float32, as do batch norm's statistics and the loss. Backward follows the types
/// of the forward pass, and needs no scope.
class Autocast {
 public:
  /// With no type, it turns an outer scope off.
  explicit Autocast(std::optional<DType> dtype);
  /// The same bits from fewer launches: a GPU converts all of `parameters` now, and not each at its
  /// use. One that changes later is converted at its use again, so open a scope for each step.
  Autocast(std::optional<DType> dtype, const std::vector<Variable>& parameters);
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

 private:
  std::optional<DType> outer_;
  std::unique_ptr<autograd::internal::Casts> casts_;
};

/// The type of the innermost scope.
std::optional<DType> autocast_dtype();

/// `x` in that type, if there is one and `x` holds floating-point numbers.
Variable autocast(const Variable& x);

}  // namespace lockstep
