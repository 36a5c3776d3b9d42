#pragma once

#include <cstdint>
#include <vector>

#include "lockstep/tensor/random.h"

namespace lockstep::vision {

/// As many samples as the classes have in all, but equally many of each that has any, give or take
/// one. A class goes round its samples in one random order from epoch to epoch, so each is drawn as
/// often as the others. Give every epoch the same generator.
std::vector<int64_t> balanced_draw(std::vector<std::vector<int64_t>> samples_by_class,
                                   int64_t epoch, Rng rng);

/// What training adds to the logits for --logit-adjustment: `tau` times the logarithm of each
/// class's size over the largest's. A small class must then win by a margin (Menon et al., 2021).
Tensor logit_offsets(const std::vector<std::vector<int64_t>>& samples_by_class, double tau);

}  // namespace lockstep::vision
