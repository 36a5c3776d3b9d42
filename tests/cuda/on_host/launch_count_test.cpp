#include <sstream>

#include <gmock/gmock.h>

#include "support/subprocess.h"

namespace lockstep::testing {
namespace {

const std::string count_launches = STAND_IN_APPS "/count_launches";

struct Traffic {
  int launches = 0;
  double megabytes = 0;
};

/// The sum of the table's rows whose name starts with `prefix`.
Traffic traffic_of(const Finished& counted, const std::string& prefix) {
  Traffic sum;
  std::istringstream lines(counted.out);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    Traffic row;
    std::string name;
    fields >> row.launches >> row.megabytes >> std::ws;
    if (!std::getline(fields, name) || !name.starts_with(prefix)) continue;
    sum.launches += row.launches;
    sum.megabytes += row.megabytes;
  }
  return sum;
}

TEST(LaunchCount, OfABf16StepOfCifarResnet18IsAtMost220) {
  const Finished counted = run({count_launches});
  ASSERT_EQ(counted.status, 0) << counted.err;
  EXPECT_EQ(traffic_of(counted, "convolution").launches, 20 + 19 + 20);
  EXPECT_GT(traffic_of(counted, "total").launches, 59);
  EXPECT_LE(traffic_of(counted, "total").launches, 220) << counted.out;
}

TEST(LaunchCount, ComesWithTheBytesOfEachTensor) {
  const Finished counted = run({count_launches, "-a", "lenet", "--precision", "fp32", "-b", "100"});
  ASSERT_EQ(counted.status, 0) << counted.err;
  const auto expect_floats = [&](const std::string& name, int launches, double floats) {
    EXPECT_EQ(traffic_of(counted, name).launches, launches) << name;
    EXPECT_NEAR(traffic_of(counted, name).megabytes, floats * 4e-6, 2e-3) << name;
  };
  constexpr int activations = 3 * 32 * 32 + 6 * 28 * 28 + 6 * 14 * 14 + 16 * 10 * 10;
  expect_floats("convolution, forward", 2, 100 * activations + (6 * 3 + 16 * 6) * 5 * 5);
  // Each of the three products of a linear layer takes an input, an output and a weight.
  expect_floats("GEMM", 9,
                3 * (100 * (400 + 2 * 120 + 2 * 84 + 10) + 400 * 120 + 120 * 84 + 84 * 10));
  // The weights, their gradients and the momentum. The gradients share a bucket.
  expect_floats("apply_sgd", 1, 3 * 62'006);
}

TEST(LaunchCount, NeedsAWarmStepOnAGpu) {
  const Finished on_cpu =
      run({count_launches, "-a", "lenet", "--device", "cpu", "--precision", "fp32"});
  EXPECT_EQ(on_cpu.status, 2);
  EXPECT_THAT(on_cpu.last_error_line(), ::testing::HasSubstr("--device cuda"));
  const Finished too_short = run({count_launches, "--max-steps", "2"});
  EXPECT_EQ(too_short.status, 2);
  EXPECT_THAT(too_short.last_error_line(), ::testing::HasSubstr("must make 4 steps"));
}

}  // namespace
}  // namespace lockstep::testing
