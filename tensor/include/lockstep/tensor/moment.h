#pragma once

#include <chrono>
#include <functional>

namespace lockstep::internal {

/// Public as dist::Moment. It is defined here because the devices make them.
using Moment = std::function<std::chrono::steady_clock::time_point()>;

}  // namespace lockstep::internal
