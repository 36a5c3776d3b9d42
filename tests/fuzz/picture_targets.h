#pragma once

#include "fuzz/targets.h"

namespace lockstep::testing {

/// The readers of picture files and of EXIF data.
std::vector<FuzzTarget> picture_fuzz_targets();

}  // namespace lockstep::testing
