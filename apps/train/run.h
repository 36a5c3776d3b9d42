#pragma once

#include "train/config.h"

namespace lockstep::train {

/// The whole of a training program. Returns its exit status: 0 if all went well, 2 for bad flags
/// or input, and 1 for any other failure.
int run(const App& app, int argc, char** argv);

}  // namespace lockstep::train
