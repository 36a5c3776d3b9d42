#include "cuda/portable/helpers.h"

#include <cmath>

#include "lockstep/tensor/ops.h"

namespace lockstep::testing {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

AssertionResult is_near(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.shape() != expected.shape() || actual.dtype() != expected.dtype()) {
    return AssertionFailure() << actual << " is not like " << expected;
  }
  const Tensor found = actual.to(Device::cpu()).to(DType::float32);
  const Tensor wanted = expected.to(Device::cpu()).to(DType::float32);
  const double distance = std::sqrt(sum(pow(found - wanted, 2)).item());
  const double size = std::sqrt(sum(pow(wanted, 2)).item());
  if (distance <= tolerance * size) return AssertionSuccess();
  return AssertionFailure() << found << " is off by " << distance / size << " from " << wanted;
}

AssertionResult is_near(const StateDict& actual, const StateDict& expected, double tolerance) {
  for (const auto& [name, tensor] : expected) {
    if (AssertionResult result = is_near(actual.at(name), tensor, tolerance); !result) {
      return result << " in " << name;
    }
  }
  return AssertionSuccess();
}

nn::Sequential small_network(Device device) {
  Rng rng(1);
  nn::Sequential network{
      nn::Conv2d({.in = 3, .out = 8, .kernel = 3, .padding = 1, .bias = false}, rng),
      nn::BatchNorm2d({.channels = 8, .relu = true}),
      nn::MaxPool2d(),
      nn::Flatten(),
      nn::Dropout(0.25, rng),
      nn::Linear({.in = 128, .out = 5}, rng)};
  network.to(device);
  return network;
}

}  // namespace lockstep::testing
