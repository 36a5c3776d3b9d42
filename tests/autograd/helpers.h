#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lockstep/autograd/function.h"
#include "lockstep/autograd/variable.h"

#include "support/errors.h"

namespace lockstep::testing {

using Floats = std::vector<float>;

inline Variable leaf(const Floats& values) {
  return Variable::parameter(Tensor::from(values));
}

/// Nothing if there is no gradient.
inline Floats grad_of(const Variable& variable) {
  return variable.grad().defined() ? variable.grad().to_vector() : Floats();
}

inline std::string backward_error(const Variable& root, const BackwardOptions& options = {}) {
  return error_from([&] { root.backward(options); });
}

/// The identity, which runs `action` when backward passes through it.
inline Variable probe(const Variable& x, const std::function<void()>& action) {
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): std::function frees the closure.
  return autograd::record("probe", x.value(), {x}, {},
                          [action](const autograd::Context& context) -> autograd::Gradients {
                            action();
                            return {context.grad()};
                          });
}

}  // namespace lockstep::testing
