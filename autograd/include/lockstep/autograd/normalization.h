#pragma once

#include "lockstep/autograd/variable.h"

/// Normalisation within each sample. Both functions compute in float32 and return the input's type.
/// `weight` and `bias` may be undefined.
namespace lockstep {

/// Over the input's last dimensions, which must be `normalized_shape`. So must `weight` and `bias`.
Variable layer_norm(const Variable& input, const Shape& normalized_shape,
                    const Variable& weight = {}, const Variable& bias = {}, double epsilon = 1e-5);

/// Over each of `groups` runs of channels in an input of shape [N, C, ...]. `weight` and `bias`
/// have an element for each channel.
Variable group_norm(const Variable& input, int64_t groups, const Variable& weight = {},
                    const Variable& bias = {}, double epsilon = 1e-5);

}  // namespace lockstep
