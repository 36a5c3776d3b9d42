#pragma once

#include <functional>

#include "lockstep/tensor/device.h"

/// All that the conformance suite knows of a backend. Each backend links its own definitions.
namespace lockstep::testing {

/// The device under test.
Device device();

/// Runs `check` once with each set of kernels that the device can choose from.
void with_each_kernel_set(const std::function<void()>& check);

}  // namespace lockstep::testing
