#pragma once

#include <string>
#include <vector>

#include "train/rank.h"

namespace lockstep::train {

/// How to get a run's weights again.
struct Reproduction {
  std::string command{};
  std::vector<std::string> caveats{};  ///< Why the command would give other weights.
};

/// While the rank still has its origin.
Reproduction reproduction_of(const Rank& rank, bool is_stretched = false);

}  // namespace lockstep::train
