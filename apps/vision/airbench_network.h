#pragma once

#include "lockstep/data/loader.h"

#include "vision/architectures.h"

/// The network of Keller Jordan's airbench94.
namespace lockstep::vision {

/// Its first layer, "whiten", is frozen, and has random filters until fit_whitening().
nn::Sequential airbench_network(const NetworkShape& shape, Rng& rng);

/// Makes the first layer whiten the patches of these uint8 pictures, once they are normalised.
void fit_whitening(nn::Module& network, const data::Dataset& pictures,
                   const data::Normalization& normalization);

}  // namespace lockstep::vision
