#pragma once

#include <string>

#include "lockstep/tensor/tensor.h"

namespace lockstep::vision {

/// The central square of a uint8 picture of shape C,H,W, at no more than 128 pixels, as a JPEG file
/// in base 64. Empty unless the picture is grey or RGB.
std::string thumbnail_of(const Tensor& picture);

}  // namespace lockstep::vision
