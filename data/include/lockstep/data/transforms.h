#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "lockstep/tensor/random.h"
#include "lockstep/tensor/tensor.h"

namespace lockstep::data {

/// Makes one uint8 picture of shape C,H,W from another. Several threads call it at once. It must
/// not write to its argument, and takes all its randomness from the generator.
using Transform = std::function<Tensor(const Tensor&, Rng&)>;

/// Surrounds the picture with `padding` black pixels, then cuts out `size` at a random place.
Transform random_crop(Size2d size, Size2d padding = 0);

/// Swaps left and right, with the given probability.
Transform random_horizontal_flip(double probability = 0.5);

/// Applies `transforms` from first to last.
Transform compose(std::vector<Transform> transforms);

}  // namespace lockstep::data
