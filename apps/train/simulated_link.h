#pragma once

#include <optional>
#include <string>

#include "lockstep/dist/slow_link.h"

#include "train/config.h"

namespace lockstep::train {

/// What the --simulated flags ask for, if anything.
std::optional<dist::LinkOptions> simulated_link(const Config& config);

/// Such as "simulated link of 5 ms and 100 Mbit/s". Empty if none slows this many ranks.
std::string describe_link(const Config& config, int world_size);

}  // namespace lockstep::train
