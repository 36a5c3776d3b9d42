#pragma once

#include <functional>

#include <gtest/gtest.h>

#include "lockstep/nn/layers.h"

namespace lockstep::testing {

inline const Device gpu = Device::cuda(0);

/// Runs `check` with each order of the streams that can be forced: on a real GPU, just once.
void in_each_stream_order(const std::function<void()>& check);

/// Whether the relative L2 distance is within `tolerance`. The tensors may be on any device.
::testing::AssertionResult is_near(const Tensor& actual, const Tensor& expected, double tolerance);
::testing::AssertionResult is_near(const StateDict& actual, const StateDict& expected,
                                   double tolerance);

/// For 3 x 8 x 8 pictures of 5 classes. It has the same weights each time.
nn::Sequential small_network(Device device);

}  // namespace lockstep::testing
