#include <cmath>
#include <numbers>

#include "lockstep/autograd/activations.h"

#include "ops/harness.h"

namespace lockstep::testing {
namespace {

void check_activation(const Operation& operation, double (*function)(double)) {
  const auto expected = [&](const Arrays& x) { return reference::apply(x[0], function); };
  for_each_trial(16, [&](Trial& trial) {
    trial.check(operation, {trial.uniform(trial.sizes(), -4, 4)}, expected);
  });

  Trial trial(0);
  trial.check(operation, {Array::zeros({2, 0, 3})}, expected);
  for (const double value : {0.0, 1.0, 8.5, -8.5, 100.0, -100.0}) {
    SCOPED_TRACE(value);
    trial.check(operation, {{{3}, std::vector(3, value)}}, expected);
  }
  trial.check({operation.on_tensors}, {{{4}, {infinity, -infinity, not_a_number, 1}}}, expected);

  // Each value by itself, to a few roundings.
  const Array x = trial.uniform({4099}, -10, 10);
  const Array y = download(operation.on_tensors({upload(x)}));
  for (int64_t i = 0; i < x.numel(); ++i) {
    ASSERT_NEAR(y[i], function(x[i]), 3e-7 * std::abs(x[i])) << "at " << x[i];
  }

  const Tensor images = upload(trial.uniform({2, 3, 4, 5})).contiguous(Layout::channels_last);
  EXPECT_TRUE(operation.on_tensors({images}).is_contiguous(Layout::channels_last));
  const Array whole = trial.integers({7}, -3, 3);
  const Tensor from_integers = operation.on_tensors({upload(whole, DType::int32)});
  EXPECT_EQ(from_integers.dtype(), DType::float32);
  EXPECT_TRUE(is_close(from_integers, expected({whole})));
}

TEST(Activation, Erf) {
  check_activation(both_forms([](const auto& x) { return erf(x[0]); }),
                   [](double x) { return std::erf(x); });
}

TEST(Activation, Gelu) {
  check_activation(both_forms([](const auto& x) { return gelu(x[0]); }),
                   [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; });
}

TEST(Activation, GeluByTanh) {
  check_activation(both_forms([](const auto& x) { return gelu(x[0], GeluApproximation::tanh); }),
                   [](double x) {
                     const double u = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
                     return x * (1 + std::tanh(u)) / 2;
                   });
}

TEST(Activation, Silu) {
  check_activation(both_forms([](const auto& x) { return silu(x[0]); }),
                   [](double x) { return x / (1 + std::exp(-x)); });
}

}  // namespace
}  // namespace lockstep::testing
