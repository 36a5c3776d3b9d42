#pragma once

#include <cstdint>

#include "lockstep/tensor/tensor.h"

// What a loader does on a GPU. Each kernel is one launch, and rounds as the CPU's loader does.
// `constants` is float32 [2, C] or [2, 1]: the means, and then the standard deviations.

namespace lockstep::internal {

/// A dense batch of uint8 or float32 as normalised float32, in the same layout.
Tensor normalize_on_gpu(const Tensor& batch, const Tensor& constants);

/// How one sample is cut from a set of pictures: it shows them in a box, and is black elsewhere.
struct Cutout {
  int64_t label;
  int32_t source;  ///< The offset in the set of the pixel in the box's top left corner.
  int32_t is_mirrored;
  int32_t top;
  int32_t left;
  int32_t height;
  int32_t width;
};

/// Fills channels-last `images` and int64 `labels` from `pictures`, which are uint8 N,C,H,W with
/// any strides. `cutouts` holds the bytes of a Cutout for each sample.
void cut_out_batch(Tensor& images, Tensor& labels, const Tensor& pictures, const Tensor& cutouts,
                   const Tensor& constants);

}  // namespace lockstep::internal
