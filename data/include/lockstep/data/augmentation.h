#pragma once

#include <utility>

#include "lockstep/data/transforms.h"

namespace lockstep::data {

/// torchvision's TrivialAugmentWide, as it treats a Pillow picture with bilinear interpolation: one
/// of 14 operations, at one of 31 strengths. The picture is grey or RGB.
Transform trivial_augment_wide();

// The rest work on a normalised batch, on its device, and leave it unchanged. Call them in a task's
// loss with the generator that it is given. A CUDA graph can then replay them.

struct RandomErasingOptions {
  double probability = 0.5;                        ///< For each picture.
  std::pair<double, double> scale = {0.02, 0.33};  ///< Bounds the box's share of the area.
  std::pair<double, double> ratio = {0.3, 3.3};    ///< Bounds its height over its width.
};

/// torchvision's RandomErasing for each of N,C,H,W pictures: sets a random box to 0. A picture
/// stays whole if none of ten boxes fits.
Tensor random_erasing(const Tensor& images, Rng& rng, const RandomErasingOptions& options = {});

/// An alpha of 0 turns its method off. With both on, each batch gets one of them.
struct MixOptions {
  double mixup_alpha = 0;   ///< Blends each sample with its partner.
  double cutmix_alpha = 0;  ///< Pastes in a box of the partner. It needs N,C,H,W pictures.
};

/// Its loss is lambda x loss(labels) + (1 - lambda) x loss(partner_labels).
struct MixedBatch {
  Tensor images{};
  Tensor labels{};
  Tensor partner_labels{};
  Tensor lambda{};  ///< A float32 scalar: the share of each sample that is its own.
};

/// torchvision's MixUp and CutMix. A sample's partner is the one before it in the batch, and one
/// lambda is drawn for all from Beta(alpha, alpha). `labels` is any tensor with N first.
MixedBatch mix_batch(const Tensor& images, const Tensor& labels, Rng& rng,
                     const MixOptions& options);

}  // namespace lockstep::data
