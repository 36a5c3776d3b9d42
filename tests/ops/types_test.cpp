#include <cmath>
#include <string>

#include "lockstep/autograd/ops.h"

#include "ops/harness.h"

namespace lockstep::testing {
namespace {

using enum DType;
using Binary = std::function<double(double, double)>;

constexpr std::array all_types{float32, float16, bfloat16, int64, int32, uint8};

/// PyTorch's table, in the order of all_types.
constexpr std::array<std::array<DType, 6>, 6> promotions{{
    {float32, float32, float32, float32, float32, float32},
    {float32, float16, float32, float16, float16, float16},
    {float32, float32, bfloat16, bfloat16, bfloat16, bfloat16},
    {float32, float16, bfloat16, int64, int64, int64},
    {float32, float16, bfloat16, int64, int32, int32},
    {float32, float16, bfloat16, int64, int32, uint8},
}};

/// Small whole numbers in two types, with which arithmetic is exact.
struct Operands {
  Array a;
  Array b;
  Tensor left;
  Tensor right;
  DType promoted;
};

void for_each_pair_of_types(const std::function<void(const Operands&)>& body) {
  Trial trial(0);
  for (size_t i = 0; i < all_types.size(); ++i) {
    for (size_t j = 0; j < all_types.size(); ++j) {
      SCOPED_TRACE(to_string(all_types[i]) + " with " + to_string(all_types[j]));
      const Sizes full = trial.sizes(2);
      const Array a = trial.integers(full, 3, 9);
      const Array b = trial.integers({trial.one_of({1, full.back(), full.back()})}, 1, 3);
      body({a, b, trial.place(a, all_types[i]), trial.place(b, all_types[j]), promotions[i][j]});
    }
  }
}

Tensor integer(int64_t value, DType dtype = int64) {
  return Tensor::full({1}, value, {.dtype = dtype, .device = device()});
}

TEST(Promotion, FollowsPyTorchBetweenTensors) {
  for_each_pair_of_types([](const Operands& x) {
    const auto gives = [&](const Tensor& actual, const Binary& function) {
      return is_exactly(actual, reference::apply(x.a, x.b, function), x.promoted);
    };
    EXPECT_TRUE(gives(x.left + x.right, std::plus()));
    EXPECT_TRUE(gives(x.left - x.right, std::minus()));
    EXPECT_TRUE(gives(x.left * x.right, std::multiplies()));
    EXPECT_TRUE(gives(maximum(x.left, x.right), reference::maximum));
    EXPECT_TRUE(gives(minimum(x.left, x.right), reference::minimum));
    EXPECT_TRUE(gives(where(greater(x.left, 5), x.left, x.right),
                      [](double a, double b) { return a > 5 ? a : b; }));
  });
}

TEST(Promotion, DivisionIsTrueDivision) {
  for_each_pair_of_types([](const Operands& x) {
    const Tensor quotient = x.left / x.right;
    EXPECT_EQ(quotient.dtype(), is_floating(x.promoted) ? x.promoted : float32);
    EXPECT_TRUE(is_close(quotient, reference::apply(x.a, x.b, std::divides())));
  });
}

TEST(Promotion, APlainNumberWidensOnlyFromIntegerToFloatingPoint) {
  for (const DType dtype : all_types) {
    const Tensor x = upload({{2}, {2, 4}}, dtype);
    const DType floating = is_floating(dtype) ? dtype : float32;
    EXPECT_TRUE(is_exactly(x + 1, {{2}, {3, 5}}, dtype));
    EXPECT_TRUE(is_exactly(9 - x, {{2}, {7, 5}}, dtype));
    EXPECT_TRUE(is_exactly(maximum(x, 3), {{2}, {3, 4}}, dtype));
    EXPECT_TRUE(is_exactly(x * 0.25, {{2}, {0.5, 1}}, floating));
    EXPECT_TRUE(is_exactly(minimum(x, 2.5), {{2}, {2, 2.5}}, floating));
    EXPECT_TRUE(is_exactly(x / 4, {{2}, {0.5, 1}}, floating));
    EXPECT_TRUE(is_exactly(1 / x, {{2}, {0.5, 0.25}}, floating));
  }
}

TEST(Promotion, ATensorWithoutDimensionsWidensNoMoreThanAPlainNumber) {
  const auto type_of_sum = [](DType of_vector, DType of_number) {
    return (upload({{}, {1}}, of_number) + upload({{2}, {1, 2}}, of_vector)).dtype();
  };
  EXPECT_EQ(type_of_sum(int32, int64), int32);
  EXPECT_EQ(type_of_sum(float16, float32), float16);
  EXPECT_EQ(type_of_sum(int64, bfloat16), bfloat16);
}

TEST(Promotion, APlainNumberIsNotRoundedToSixteenBitsFirst) {
  const Tensor small = upload({{1}, {0x1p-10}}, float16);
  EXPECT_TRUE(is_exactly(small * 131072.0, {{1}, {128}}, float16));
}

TEST(Promotion, EachGradientHasTheTypeOfItsLeaf) {
  const Variable a = Variable::parameter(upload({{2}, {1, 2}}, bfloat16));
  const Variable b = Variable::parameter(upload({{1}, {3}}));
  sum(a * b * upload({{2}, {2, 5}}, int64)).backward();
  EXPECT_TRUE(is_exactly(a.grad(), {{2}, {6, 15}}, bfloat16));
  EXPECT_TRUE(is_exactly(b.grad(), {{1}, {12}}, float32));
}

TEST(Conversion, KeepsValuesThatBothTypesHold) {
  for_each_pair_of_types([](const Operands& x) {
    EXPECT_TRUE(is_exactly(x.left.to(x.right.dtype()), x.a, x.right.dtype()));
    Tensor target = x.left;
    target.copy_from(x.right);
    EXPECT_TRUE(is_exactly(target, reference::expand(x.b, x.a.sizes), x.left.dtype()));
  });
}

TEST(Conversion, ToIntegersTruncatesTowardsZero) {
  EXPECT_TRUE(is_exactly(upload({{3}, {-2.75, 0.5, 2.75}}).to(int32), {{3}, {-2, 0, 2}}, int32));
}

TEST(Conversion, ToSixteenBitsRoundsToNearestEven) {
  EXPECT_TRUE(is_exactly(upload({{4}, {2049, 2051, 1e6, not_a_number}}).to(float16),
                         {{4}, {2048, 2052, infinity, not_a_number}}, float16));
  EXPECT_TRUE(is_exactly(upload({{3}, {257, 259, not_a_number}}).to(bfloat16),
                         {{3}, {256, 260, not_a_number}}, bfloat16));
}

TEST(Conversion, IsDifferentiableBetweenFloatingTypes) {
  for (const DType dtype : floating_types) {
    const Variable x = Variable::parameter(upload({{2}, {1.5, -2}}));
    const Variable converted = x.to(dtype);
    EXPECT_TRUE(is_exactly(converted.value(), {{2}, {1.5, -2}}, dtype));
    converted.backward({.gradient = upload({{2}, {3, 4}}, dtype)});
    EXPECT_TRUE(is_exactly(x.grad(), {{2}, {3, 4}}, float32));
    EXPECT_FALSE(x.to(int64).requires_grad());
  }
}

TEST(Integers, KeepTheirTypeInExactFunctions) {
  for (const DType dtype : {int64, int32}) {
    const Tensor x = upload({{3}, {-7, 0, 5}}, dtype);
    EXPECT_TRUE(is_exactly(-x, {{3}, {7, 0, -5}}, dtype));
    EXPECT_TRUE(is_exactly(abs(x), {{3}, {7, 0, 5}}, dtype));
    EXPECT_TRUE(is_exactly(sign(x), {{3}, {-1, 0, 1}}, dtype));
    EXPECT_TRUE(is_exactly(relu(x), {{3}, {0, 0, 5}}, dtype));
  }
}

TEST(Integers, BecomeFloat32InOtherFunctions) {
  for (const DType dtype : integer_types) {
    const auto gives = [](const Tensor& actual, double expected) {
      return actual.dtype() == float32 && is_close(actual, {{1}, {expected}});
    };
    const Tensor two = integer(2, dtype);
    EXPECT_TRUE(gives(exp(two), std::exp(2)));
    EXPECT_TRUE(gives(log(two), std::log(2)));
    EXPECT_TRUE(gives(sqrt(two), std::sqrt(2)));
    EXPECT_TRUE(gives(tanh(two), std::tanh(2)));
    EXPECT_TRUE(gives(sigmoid(two), 1 / (1 + std::exp(-2))));
    EXPECT_TRUE(gives(pow(two, -2), 0.25));
    EXPECT_EQ((two / 0).item(), infinity);
  }
}

TEST(Integers, StayExactBeyondTheReachOfDoubles) {
  constexpr int64_t big = (int64_t{1} << 60) + 1;
  const Tensor neighbours = cat({integer(big), integer(big + 1)});
  EXPECT_EQ((integer(big) + 2).item<int64_t>(), big + 2);
  EXPECT_EQ((integer(3) * big).item<int64_t>(), 3 * big);
  EXPECT_EQ((integer(big) - integer(big - 1)).item<int64_t>(), 1);
  EXPECT_EQ(sum(neighbours).item<int64_t>(), 2 * big + 1);
  EXPECT_EQ(max(neighbours).item<int64_t>(), big + 1);
  EXPECT_EQ(argmax(neighbours, 0).item<int64_t>(), 1);
  EXPECT_TRUE(is_exactly(equal(neighbours, big), {{2}, {1, 0}}, uint8));
  EXPECT_EQ((integer((1 << 30) + 1, int32) + 2).item<int32_t>(), (1 << 30) + 3);
}

TEST(Integers, WrapAround) {
  EXPECT_TRUE(is_exactly(integer(200, uint8) + 100, {{1}, {44}}, uint8));
  EXPECT_TRUE(is_exactly(-integer(1, uint8), {{1}, {255}}, uint8));
  EXPECT_EQ((integer(INT32_MAX, int32) + 1).item<int32_t>(), INT32_MIN);
  EXPECT_EQ((integer(INT64_MAX) + 1).item<int64_t>(), INT64_MIN);
  EXPECT_EQ((-integer(INT64_MIN)).item<int64_t>(), INT64_MIN);
}

void check_comparison(Tensor (*with_tensor)(const Tensor&, const Tensor&),
                      Tensor (*with_number)(const Tensor&, Scalar), const Binary& holds) {
  for_each_pair_of_types([&](const Operands& x) {
    const auto against = [&](const Array& b) { return reference::apply(x.a, b, holds); };
    EXPECT_TRUE(is_exactly(with_tensor(x.left, x.right), against(x.b), uint8));
    EXPECT_TRUE(is_exactly(with_number(x.left, 5), against({{}, {5}}), uint8));
    EXPECT_TRUE(is_exactly(with_number(x.left, 5.5), against({{}, {5.5}}), uint8));
  });
  const Array row{{5}, {-infinity, -0.0, 0, infinity, not_a_number}};
  const Array column{{5, 1}, row.values};
  EXPECT_TRUE(is_exactly(with_tensor(upload(column), upload(row)),
                         reference::apply(column, row, holds), uint8));
}

TEST(Comparison, Equal) {
  check_comparison(equal, equal, std::equal_to());
  check_comparison(not_equal, not_equal, std::not_equal_to());
}

TEST(Comparison, Less) {
  check_comparison(less, less, std::less());
  check_comparison(less_equal, less_equal, std::less_equal());
}

TEST(Comparison, Greater) {
  check_comparison(greater, greater, std::greater());
  check_comparison(greater_equal, greater_equal, std::greater_equal());
}

}  // namespace
}  // namespace lockstep::testing
