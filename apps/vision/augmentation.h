#pragma once

#include "lockstep/train/task.h"

// What --auto-augment, --random-erase, --mixup-alpha and --cutmix-alpha do.

namespace lockstep::vision {

/// Refuses any of them beside --no-augment.
void check_augmentation_flags(const train::Options& options);

/// `base`, which may be empty, and then what --auto-augment names.
data::Transform with_auto_augment(data::Transform base, const train::Options& options);

/// Each sample's cross-entropy, after the batch is erased and mixed as the flags say. The offsets,
/// if there are any, are added to the logits.
Variable augmented_loss(nn::Module& model, const data::Batch& batch, Rng& rng,
                        const train::Options& options, const Tensor& logit_offsets = {});

}  // namespace lockstep::vision
