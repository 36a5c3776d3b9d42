#pragma once

#include "lockstep/internal/cuda/runtime.h"
#include "lockstep/internal/reduction.h"

namespace lockstep::cuda {

void tree_reduce(const Stream& stream, const internal::Reduction& reduction);

}  // namespace lockstep::cuda
