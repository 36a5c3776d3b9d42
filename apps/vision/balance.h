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

}  // namespace lockstep::vision
