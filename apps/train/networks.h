#pragma once

#include <cstdint>
#include <string>

#include "lockstep/nn/models.h"

namespace lockstep::train {

/// One of the networks that --arch names, fitted to some data.
struct Network {
  std::string arch;
  int64_t classes;
  int64_t channels;
  nn::Stem stem;
};

nn::Sequential build(const Network& network, Rng rng);

/// The name of the last layer.
std::string head_of(const std::string& arch);

/// The network that these weights seem to be of. Throws an InputError if there is none.
Network recognize(const StateDict& weights);

}  // namespace lockstep::train
