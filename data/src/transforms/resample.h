#pragma once

#include <cstdint>

#include "picture.h"

namespace lockstep::data {

/// Cut `source` out of a picture, scale it to `scaled`, and keep `window` of that. The window may
/// reach beyond the edges, and is black there.
struct Resampling {
  Box source;
  Size2d scaled;
  Box window;
};

/// The part of the picture that resample() reads.
Box needed_part(const Resampling& resampling);

/// Pillow's antialiased bilinear filter. Only the window is computed.
Tensor resample(PictureView<uint8_t> picture, const Resampling& resampling);

}  // namespace lockstep::data
