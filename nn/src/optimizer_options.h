#pragma once

#include <cmath>
#include <string_view>
#include <utility>
#include <vector>

#include "lockstep/internal/check.h"
#include "lockstep/nn/optimizers.h"

/// What the optimisers' constructors share.
namespace lockstep::nn {

inline void require_not_negative(std::string_view name, double value) {
  internal::require(value >= 0 && std::isfinite(value),
                    "optimizer: {} must be 0 or more, but is {}", name, value);
}

inline std::vector<ParameterGroup> one_group(std::vector<Variable> parameters) {
  return {ParameterGroup{.parameters = std::move(parameters)}};
}

}  // namespace lockstep::nn
