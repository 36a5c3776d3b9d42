#include <cmath>

#include "lockstep/autograd/ops.h"

#include "ops/harness.h"

namespace lockstep::testing {
namespace {

using Unary = std::function<double(double)>;
using Binary = std::function<double(double, double)>;

constexpr int elementwise_trials = 32;
/// Enough elements for several threads, with a remainder for every vector width.
const Sizes large{3, 37, 19, 41};

/// Gradients are checked between `low` and `high`; values also where functions tend to go wrong.
void check_unary(const Operation& operation, const Unary& function, double low = -3,
                 double high = 3) {
  const auto expected = [&](const Arrays& x) { return reference::apply(x[0], function); };
  for_each_trial(elementwise_trials, [&](Trial& trial) {
    trial.check(operation, {trial.uniform(trial.sizes(), low, high)}, expected);
  });

  Trial trial(0);
  trial.check(operation, {Array::zeros({2, 0, 3})}, expected);
  trial.check({operation.on_tensors}, {trial.uniform(large, low, high)}, expected);
  for (const double value :
       {0.0, -1.0, 0x1p-20, 30.0, -30.0, -200.0, infinity, -infinity, not_a_number}) {
    SCOPED_TRACE(value);
    trial.check({operation.on_tensors}, {{{19}, std::vector(19, value)}}, expected);
  }
}

void check_binary(const Operation& operation, const Binary& function, double low = -2,
                  double high = 2) {
  const auto expected = [&](const Arrays& x) { return reference::apply(x[0], x[1], function); };
  for_each_trial(2 * elementwise_trials, [&](Trial& trial) {
    const Sizes full = trial.sizes();
    trial.check(
        operation,
        {trial.uniform(trial.narrowed(full)), trial.uniform(trial.narrowed(full), low, high)},
        expected);
  });

  Trial trial(0);
  trial.check(operation, {Array::zeros({0, 1}), trial.uniform({3}, low, high)}, expected);
  trial.check({operation.on_tensors}, {trial.uniform(large), trial.uniform({37, 1, 1}, low, high)},
              expected);
  const std::vector<double> special{0, 1, -2, infinity, -infinity, not_a_number};
  trial.check({operation.on_tensors}, {{{6, 1}, special}, {{6}, special}}, expected);
}

/// `generic` takes a tensor or a variable, and a double.
template <typename Generic>
void check_arithmetic(const Generic& generic, double low = -3, double high = 3) {
  check_unary(both_forms([&](const auto& x) { return generic(x[0]); }), generic, low, high);
}

TEST(Unary, Negate) {
  check_arithmetic([](const auto& x) { return -x; });
}

TEST(Unary, Abs) {
  check_unary(both_forms([](const auto& x) { return abs(x[0]); }),
              [](double x) { return std::abs(x); });
}

TEST(Unary, Sign) {
  check_unary({[](const Tensors& x) { return sign(x[0]); }},
              [](double x) { return static_cast<double>(x > 0) - static_cast<double>(x < 0); });
}

TEST(Unary, Relu) {
  check_unary(both_forms([](const auto& x) { return relu(x[0]); }),
              [](double x) { return x < 0 ? 0 : x; });
}

TEST(Unary, Exp) {
  check_unary(both_forms([](const auto& x) { return exp(x[0]); }),
              [](double x) { return std::exp(x); });
}

TEST(Unary, Log) {
  check_unary(
      both_forms([](const auto& x) { return log(x[0]); }), [](double x) { return std::log(x); },
      0.1, 9);
}

TEST(Unary, Sqrt) {
  check_unary(
      both_forms([](const auto& x) { return sqrt(x[0]); }), [](double x) { return std::sqrt(x); },
      0.1, 9);
}

TEST(Unary, Tanh) {
  check_unary(both_forms([](const auto& x) { return tanh(x[0]); }),
              [](double x) { return std::tanh(x); });
}

TEST(Unary, Sigmoid) {
  check_unary(both_forms([](const auto& x) { return sigmoid(x[0]); }),
              [](double x) { return 1 / (1 + std::exp(-x)); });
}

TEST(Unary, Pow) {
  for (const double exponent : {0.0, 1.0, 2.0, 3.0, -1.0, 1.75, -0.25}) {
    SCOPED_TRACE(exponent);
    const bool takes_negatives = exponent >= 0 && exponent == std::floor(exponent);
    check_unary(
        both_forms([&](const auto& x) { return pow(x[0], exponent); }),
        [&](double x) { return std::pow(x, exponent); }, takes_negatives ? -2 : 0.25, 2);
  }
}

TEST(Unary, GradientsAtZeroAreThoseOfPyTorch) {
  const auto gradient_at_zero = [](Variable (*function)(const Variable&)) {
    const Variable x = Variable::parameter(upload({{}, {0}}));
    function(x).backward();
    return x.grad().item();
  };
  EXPECT_EQ(gradient_at_zero(relu), 0);
  EXPECT_EQ(gradient_at_zero(abs), 0);
  EXPECT_EQ(gradient_at_zero(sqrt), infinity);
  EXPECT_EQ(gradient_at_zero([](const Variable& x) { return pow(x, 0); }), 0);
  EXPECT_EQ(gradient_at_zero([](const Variable& x) { return pow(x, 1); }), 1);
  EXPECT_EQ(gradient_at_zero([](const Variable& x) { return pow(x, 2); }), 0);
}

TEST(Unary, ReluBlocksEvenAnInfiniteGradient) {
  const Variable x = Variable::parameter(upload({{3}, {-1, -1, 1}}));
  relu(x).backward({.gradient = upload({{3}, {infinity, not_a_number, 2}})});
  EXPECT_TRUE(is_exactly(x.grad(), {{3}, {0, 0, 2}}, DType::float32));
}

TEST(Binary, Add) {
  check_binary(both_forms([](const auto& x) { return x[0] + x[1]; }), std::plus());
  check_arithmetic([](const auto& x) { return x + 0.3; });
  check_arithmetic([](const auto& x) { return 2 + x; });
}

TEST(Binary, Subtract) {
  check_binary(both_forms([](const auto& x) { return x[0] - x[1]; }), std::minus());
  check_arithmetic([](const auto& x) { return x - 2; });
  check_arithmetic([](const auto& x) { return 0.3 - x; });
}

TEST(Binary, Multiply) {
  check_binary(both_forms([](const auto& x) { return x[0] * x[1]; }), std::multiplies());
  check_arithmetic([](const auto& x) { return x * 0.3; });
  check_arithmetic([](const auto& x) { return -3 * x; });
}

TEST(Binary, Divide) {
  check_binary(both_forms([](const auto& x) { return x[0] / x[1]; }), std::divides(), 0.5, 2);
  check_arithmetic([](const auto& x) { return x / 0.3; });
  check_arithmetic([](const auto& x) { return 3 / x; }, -3, -0.5);
}

TEST(Binary, Maximum) {
  check_binary(both_forms([](const auto& x) { return maximum(x[0], x[1]); }), reference::maximum);
  check_unary(both_forms([](const auto& x) { return maximum(x[0], 0.5); }),
              [](double x) { return reference::maximum(x, 0.5); });
}

TEST(Binary, Minimum) {
  check_binary(both_forms([](const auto& x) { return minimum(x[0], x[1]); }), reference::minimum);
  check_unary(both_forms([](const auto& x) { return minimum(x[0], -1); }),
              [](double x) { return reference::minimum(x, -1); });
}

TEST(Binary, EqualOperandsOfMaximumAndMinimumShareTheGradient) {
  const Variable a = Variable::parameter(upload({{3}, {1, 2, 3}}));
  const Variable b = Variable::parameter(upload({{3}, {3, 2, 1}}));
  sum(maximum(a, b) + 10 * minimum(a, b)).backward();
  EXPECT_TRUE(is_exactly(a.grad(), {{3}, {10, 5.5, 1}}, DType::float32));
  EXPECT_TRUE(is_exactly(b.grad(), {{3}, {1, 5.5, 10}}, DType::float32));
}

TEST(Binary, InPlaceFormsBroadcastTheirOperand) {
  using Update = Tensor& (Tensor::*)(const Tensor&);
  using ScalarUpdate = Tensor& (Tensor::*)(Scalar);
  const auto check = [](Update update, ScalarUpdate scalar_update, const Binary& function) {
    for_each_trial(elementwise_trials, [&](Trial& trial) {
      const Array a = trial.uniform(trial.sizes());
      const Array b = trial.uniform(trial.narrowed(a.sizes), 0.5, 2);
      Tensor target = trial.place(a);
      (target.*update)(trial.place(b));
      EXPECT_TRUE(is_close(target, reference::apply(a, b, function)));
      target = trial.place(a);
      (target.*scalar_update)(0.3);
      EXPECT_TRUE(is_close(target, reference::apply(a, {{}, {0.3}}, function)));
    });
  };
  check(&Tensor::operator+=, &Tensor::operator+=, std::plus());
  check(&Tensor::operator-=, &Tensor::operator-=, std::minus());
  check(&Tensor::operator*=, &Tensor::operator*=, std::multiplies());
  check(&Tensor::operator/=, &Tensor::operator/=, std::divides());
}

TEST(Where, BroadcastsAllThreeOperands) {
  for_each_trial(2 * elementwise_trials, [](Trial& trial) {
    const Sizes full = trial.sizes();
    const Array mask = trial.integers(trial.narrowed(full), 0, 2);
    const Tensor condition = trial.place(mask, DType::uint8);
    trial.check(both_forms([&](const auto& x) { return where(condition, x[0], x[1]); }),
                {trial.uniform(trial.narrowed(full)), trial.uniform(trial.narrowed(full))},
                [&](const Arrays& x) { return reference::where(mask, x[0], x[1]); });
  });
}

TEST(Where, IgnoresWhatItDoesNotChoose) {
  const Variable a = Variable::parameter(upload({{2}, {1, not_a_number}}));
  const Variable chosen =
      where(upload({{2}, {1, 0}}, DType::uint8), a, upload({{2}, {infinity, 2}}));
  EXPECT_TRUE(is_exactly(chosen.value(), {{2}, {1, 2}}, DType::float32));
  chosen.backward({.gradient = upload({{2}, {3, infinity}})});
  EXPECT_TRUE(is_exactly(a.grad(), {{2}, {3, 0}}, DType::float32));
}

}  // namespace
}  // namespace lockstep::testing
