#include "lockstep/nn/normalization.h"

#include <gmock/gmock.h>

#include "lockstep/autograd/autocast.h"
#include "lockstep/nn/activations.h"
#include "lockstep/nn/layers.h"

#include "support/errors.h"

namespace lockstep::nn {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::IsEmpty;
using ::testing::Key;
using ::testing::Pointwise;

TEST(LayerNorm, HasPyTorchsTensors) {
  const StateDict state = LayerNorm({.features = 2}).state_dict();
  EXPECT_THAT(state, ElementsAre(Key("bias"), Key("weight")));
  EXPECT_THAT(state.at("weight").to_vector(), ElementsAre(1, 1));
  EXPECT_THAT(state.at("bias").to_vector(), ElementsAre(0, 0));
  EXPECT_THAT(LayerNorm({.features = 2, .bias = false}).state_dict(), ElementsAre(Key("weight")));
  EXPECT_THAT(LayerNorm({.features = 2, .affine = false}).state_dict(), IsEmpty());
  EXPECT_EQ(LayerNorm({2, 3}, {}).weight().shape(), (Shape{2, 3}));
}

TEST(LayerNorm, AddsEpsilonToTheBiasedVariance) {
  const Tensor x = Tensor::from<float>({0, 2, 7, 7}, {2, 2});
  EXPECT_THAT(LayerNorm({.features = 2, .epsilon = 3})(x).value().to_vector(),
              ElementsAre(-0.5, 0.5, 0, 0));
}

TEST(GroupNorm, NormalizesNeighbouringChannelsTogether) {
  GroupNorm norm({.groups = 2, .channels = 4, .epsilon = 3});
  EXPECT_THAT(norm.state_dict(), ElementsAre(Key("bias"), Key("weight")));
  EXPECT_THAT(norm(Tensor::from<float>({0, 2, 7, 7}, {1, 4})).value().to_vector(),
              ElementsAre(-0.5, 0.5, 0, 0));
  EXPECT_THAT(GroupNorm({.groups = 1, .channels = 4, .affine = false}).state_dict(), IsEmpty());
}

TEST(Normalization, KeepsTheTypeOfItsInputUnderAutocast) {
  Rng rng(1);
  Sequential net{Linear({.in = 6, .out = 6}, rng), LayerNorm({.features = 6}), Gelu(),
                 GroupNorm({.groups = 2, .channels = 6}), Silu()};
  const Tensor x = randn({3, 6}, rng);
  const std::vector<float> exact = net(x).value().to_vector();
  const Autocast scope(DType::float16);
  const Variable y = net(x);
  EXPECT_EQ(y.value().dtype(), DType::float16);
  EXPECT_THAT(y.value().to_vector(), Pointwise(FloatNear(0.03F), exact));
  sum(y).backward();
  for (const Variable& parameter : net.parameters()) {
    EXPECT_EQ(parameter.grad().dtype(), DType::float32);
  }
}

TEST(Normalization, RefusesWhatDoesNotFit) {
  const Tensor x = Tensor::zeros({2, 4});
  EXPECT_REFUSED(LayerNorm({.epsilon = 1}), "LayerNorm", "must be positive");
  EXPECT_REFUSED(LayerNorm({2, 3}, {.features = 3}), "3 features", "[2, 3]");
  EXPECT_REFUSED(LayerNorm({.features = 3})(x), "last dimensions are [3]", "[2, 4]");
  EXPECT_REFUSED(layer_norm(x, {4}, x), "a weight of shape [4]");
  EXPECT_REFUSED(layer_norm(x, {4}, {}, {}, -1), "epsilon");
  EXPECT_REFUSED(layer_norm(x.to(DType::int32), {4}), "floating-point");
  EXPECT_REFUSED(GroupNorm({.channels = 4}), "must be positive");
  EXPECT_REFUSED(GroupNorm({.groups = 3, .channels = 4}), "3 groups do not divide 4");
  EXPECT_REFUSED(GroupNorm({.groups = 1, .channels = 2, .affine = false})(x), "[N, 2, ...]");
  EXPECT_REFUSED(group_norm(x, 3), "3 groups do not divide 4");
  EXPECT_REFUSED(group_norm(x, 2, {}, x), "a bias of shape [4]");
}

}  // namespace
}  // namespace lockstep::nn
