#pragma once

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "lockstep/tensor/random.h"
#include "lockstep/tensor/tensor.h"

namespace lockstep::data {

/// Makes one uint8 picture of shape C,H,W from another. Several threads call it at once. It must
/// not write to its argument, and takes all its randomness from the generator.
using Transform = std::function<Tensor(const Tensor&, Rng&)>;

/// Surrounds the picture with `padding` black pixels, then cuts out `size` at a random place.
Transform random_crop(Size2d size, Size2d padding = 0);

/// Cuts out a random part and scales it to `size`, as torchvision's RandomResizedCrop does. `scale`
/// bounds the part's share of the area, and `ratio` its width over its height.
Transform random_resized_crop(Size2d size, std::pair<double, double> scale = {0.08, 1.0},
                              std::pair<double, double> ratio = {3.0 / 4, 4.0 / 3});

/// Scales the shorter side to `short_side` and the other in proportion, rounded down, with Pillow's
/// antialiased bilinear filter.
Transform resize(int64_t short_side);

/// Cuts out the middle. A picture that is too small is surrounded with black.
Transform center_crop(Size2d size);

/// Swaps left and right, with the given probability.
Transform random_horizontal_flip(double probability = 0.5);

/// Applies `transforms` from first to last.
Transform compose(std::vector<Transform> transforms);

}  // namespace lockstep::data
