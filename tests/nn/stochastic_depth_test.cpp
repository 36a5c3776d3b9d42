#include "lockstep/nn/stochastic_depth.h"

#include <gmock/gmock.h>

#include "lockstep/autograd/ops.h"

#include "support/errors.h"

namespace lockstep::nn {
namespace {

TEST(StochasticDepth, DropsWholeSamplesAndKeepsTheMean) {
  Rng rng;
  const Variable input = Variable::parameter(Tensor::ones({4000, 2, 3}));
  const Variable output = StochasticDepth(0.25, rng)(input);
  sum(output).backward();
  const std::vector<float> largest = max(output.value(), {1, 2}).to_vector();
  EXPECT_EQ(min(output.value(), {1, 2}).to_vector(), largest);
  EXPECT_THAT(largest, ::testing::Each(::testing::AnyOf(0, ::testing::FloatEq(4.0F / 3))));
  EXPECT_NEAR(mean(output).item(), 1, 0.03);
  EXPECT_EQ(input.grad().to_vector(), output.value().to_vector());
  EXPECT_EQ(max(StochasticDepth(1, rng)(input)).item(), 0);
}

TEST(StochasticDepth, ReseedDecidesTheMasks) {
  Rng rng;
  StochasticDepth layer(0.5, rng);
  const auto next_mask = [&] { return layer(Tensor::ones({64})).value().to_vector(); };
  layer.reseed(Rng(1));
  const std::vector<float> first = next_mask();
  EXPECT_NE(next_mask(), first);
  layer.reseed(Rng(1));
  EXPECT_EQ(next_mask(), first);
}

TEST(StochasticDepth, KeepsTheTypeAndDoesNothingInEvaluation) {
  Rng rng;
  StochasticDepth layer(0.5, rng);
  const Variable input = Tensor::ones({8, 2}, {DType::bfloat16});
  EXPECT_EQ(layer(input).value().dtype(), DType::bfloat16);
  layer.eval();
  EXPECT_TRUE(layer(input).is_same(input));
  EXPECT_REFUSED(StochasticDepth(1.5, rng), "from 0 to 1");
}

}  // namespace
}  // namespace lockstep::nn
