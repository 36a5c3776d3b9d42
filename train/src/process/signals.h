#pragma once

#include <atomic>

/// SIGINT, SIGTERM and SIGHUP in a training program.
namespace lockstep::train {

/// While there is nothing to save, a signal ends the process with a line that names it.
void exit_on_stop_signals();

/// From now on, a signal's number is stored in the result. A second Ctrl-C ends the process.
const std::atomic<int>& catch_stop_signals();

}  // namespace lockstep::train
