#pragma once

#include <functional>
#include <string>
#include <thread>

namespace lockstep::train {

/// Starts a thread that warns of a file which does not answer, and tells `on_timeout` of one that
/// has not for that many seconds. Call it on the thread that trains.
std::jthread start_watchdog(double timeout, std::function<void(const std::string&)> on_timeout);

}  // namespace lockstep::train
