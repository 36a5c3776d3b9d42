#pragma once

#include <cstdint>

#include "lockstep/nn/layers.h"

namespace lockstep::nn {

struct VitOptions {
  int64_t classes = 1000;
  /// The side of the pictures that pos_embed is made for. For others it is resampled, as with
  /// timm's dynamic_img_size. Pixels beyond the last whole patch are left out.
  int64_t image_size = 224;
  int64_t patch_size = 16;
  int64_t in_channels = 3;
  double drop_path_rate = 0;  ///< Stochastic depth, rising from 0 in the first block to this.
};

struct VitSize {
  int64_t features = 0;
  int64_t depth = 0;
  int64_t heads = 0;
};

/// timm's VisionTransformer with a class token, and its tensor names and initialisation.
Sequential vit(const VitSize& size, const VitOptions& options, Rng& rng);

/// 192 features, 12 blocks and 3 heads.
Sequential vit_tiny(const VitOptions& options, Rng& rng);

}  // namespace lockstep::nn
