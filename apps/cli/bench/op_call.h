#pragma once

#include <functional>

#include "lockstep/tensor/tensor.h"

#include "bench/layers.h"

namespace lockstep::cli::bench {

/// A product has a backward pass for each operand. Other layers have only `backward`.
enum class Pass { forward, backward, backward_input, backward_weight };

/// Makes the operands, and returns what runs that pass on them as training would.
std::function<void()> prepare_call(const Layer& layer, Pass pass, int64_t batch_size, DType dtype,
                                   Device device);

}  // namespace lockstep::cli::bench
