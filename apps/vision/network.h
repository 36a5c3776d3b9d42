#pragma once

#include "lockstep/train/task.h"

#include "vision/architectures.h"
#include "vision/pictures.h"

namespace lockstep::vision {

const Architecture& architecture_of(const train::Options& options);

/// The last layer of the network of --arch.
nn::Module& head_of(nn::Module& network, const train::Options& options);

/// The network of --arch, fitted to the pictures. It fits `setup.weights` to the network.
nn::Sequential make_network(Rng& rng, train::Setup& setup, const Pictures& pictures);

}  // namespace lockstep::vision
