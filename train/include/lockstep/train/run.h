#pragma once

#include "lockstep/train/task.h"

namespace lockstep::train {

/// The whole of a training program: it reads the command line, handles signals, and runs a Trainer.
/// A file that hangs ends the process, and a paused reader of std::cout or std::cerr holds nothing
/// up. Returns the exit status: 0 if all went well, 2 for bad flags or input, 128 + the signal that
/// stopped it, and 1 for any other failure.
int run(const Task& task, int argc, char** argv);

}  // namespace lockstep::train
