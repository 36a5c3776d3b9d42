#pragma once

#include "lockstep/internal/reduction.h"

namespace lockstep::dist::internal {

/// Carries out a reduction of arrays in host memory.
void tree_reduce(const lockstep::internal::Reduction& reduction);

}  // namespace lockstep::dist::internal
