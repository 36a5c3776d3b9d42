#pragma once

#include <chrono>
#include <string>

#include "lockstep/tensor/device.h"
#include "lockstep/tensor/moment.h"

namespace lockstep::internal {

inline Moment moment_on_host() {
  return [now = std::chrono::steady_clock::now()] { return now; };
}

/// When the GPU will have done the work that is queued so far.
Moment moment_on_gpu(Device gpu);

// A range on this thread, for NVIDIA's profilers. Without one attached, they do nothing.
void push_nvtx_range(const std::string& name);
void pop_nvtx_range();

}  // namespace lockstep::internal
