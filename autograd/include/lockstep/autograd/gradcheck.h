#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lockstep/autograd/variable.h"

namespace lockstep::autograd {

/// The defaults suit float32 and values of about 1.
struct GradcheckOptions {
  double step = 1e-2;
  double relative_tolerance = 1e-2;
  double absolute_tolerance = 1e-3;
};

struct [[nodiscard]] GradcheckResult {
  bool passed = true;
  std::string message{};  ///< Names the first element that disagrees, with both values.

  explicit operator bool() const { return passed; }
};

/// Compares backward() with central differences, for every element of every float32 input.
/// Keep the inputs more than a step away from kinks, such as ReLU's at zero.
GradcheckResult gradcheck(const std::function<Variable(const std::vector<Variable>&)>& function,
                          const std::vector<Tensor>& inputs, const GradcheckOptions& options = {});

}  // namespace lockstep::autograd
