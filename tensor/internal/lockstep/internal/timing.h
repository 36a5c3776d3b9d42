#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "lockstep/tensor/device.h"

namespace lockstep::internal {

/// A point in time that a GPU may not have reached yet. Calling it waits until it has.
using Moment = std::function<std::chrono::steady_clock::time_point()>;

inline Moment moment_on_host() {
  return [now = std::chrono::steady_clock::now()] { return now; };
}

/// When the GPU will have done the work that is queued so far.
Moment moment_on_gpu(Device gpu);

// A range on this thread, for NVIDIA's profilers. Without one attached, they do nothing.
void push_nvtx_range(const std::string& name);
void pop_nvtx_range();

}  // namespace lockstep::internal
