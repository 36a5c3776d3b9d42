#include <algorithm>
#include <array>
#include <future>
#include <sstream>
#include <stdexcept>

#include <gmock/gmock.h>

#include "lockstep/autograd/image_ops.h"
#include "lockstep/autograd/ops.h"

#include "autograd/helpers.h"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr int deep = 100'000;

/// A chain of probes, which are cheap because they allocate no tensor.
Variable chain(Variable x, int length) {
  for (int i = 0; i < length; ++i) x = probe(x, [] {});
  return x;
}

TEST(Backward, SumsOverEveryPathButVisitsEachFunctionOnce) {
  const Variable x = leaf({1});
  int visits = 0;
  Variable y = probe(x, [&] { ++visits; });
  for (int level = 0; level < 60; ++level) y = y + y;
  y.backward();
  EXPECT_EQ(grad_of(x), Floats({0x1p60}));
  EXPECT_EQ(visits, 1);
}

TEST(Backward, WaitsForTheLongerOfTwoPaths) {
  const Variable x = leaf({3});
  const Variable shared = x * x;
  (shared + chain(shared * 2, 5) * shared).backward();
  EXPECT_EQ(grad_of(x), Floats({2 * 3 + 8 * 27}));
}

// As when compilers evaluate the operands of one expression in different orders.
TEST(Backward, AddsInAnOrderThatTheForwardPassDoesNotChange) {
  constexpr std::array factors = {1.0, 1e8, -1e8};
  std::array order = {0, 1, 2};
  do {
    const Variable x = leaf({1});
    std::array<Variable, 3> terms;
    for (const int i : order) terms[i] = x * factors[i];
    (terms[0] + terms[1] + terms[2]).backward();
    EXPECT_EQ(grad_of(x), Floats({1})) << order[0] << order[1] << order[2];
  } while (std::ranges::next_permutation(order).found);
}

TEST(Backward, IgnoresBranchesThatDoNotLeadToTheRoot) {
  const Variable x = leaf({3});
  const Variable other = leaf({1});
  const Variable shared = x * 2;
  const Variable unused = shared * other;
  (shared * 5).backward();
  EXPECT_EQ(grad_of(x), Floats({10}));
  EXPECT_FALSE(other.grad().defined());
}

TEST(Backward, StopsAtValues) {
  const Variable x = leaf({3});
  (x * (x * x).value()).backward();
  EXPECT_EQ(grad_of(x), Floats({9}));
}

TEST(Backward, MayStartAtALeaf) {
  const Variable x = leaf({1, 2});
  x.backward({.gradient = Tensor::from<float>({3, 4})});
  EXPECT_EQ(grad_of(x), Floats({3, 4}));
}

TEST(Backward, ExplainsWhyItCannotStart) {
  const Variable pair = leaf({1, 2}) * 2;
  EXPECT_THAT(backward_error(pair), AllOf(HasSubstr("backward"), HasSubstr("[2]")));
  EXPECT_THAT(backward_error(pair, {.gradient = Tensor::ones({3, 2})}),
              AllOf(HasSubstr("[2]"), HasSubstr("[3, 2]")));
  EXPECT_THAT(backward_error(Tensor::ones({})), HasSubstr("backward"));
  EXPECT_THAT(backward_error({}), HasSubstr("undefined"));
}

TEST(Backward, RunsOnceUnlessTheGraphIsRetained) {
  const Variable x = leaf({3});
  const Variable y = x * x;
  y.backward({.retain_graph = true});
  y.backward();
  EXPECT_THAT(backward_error(y), HasSubstr("retain_graph"));
  EXPECT_THAT(backward_error(y + 1), HasSubstr("retain_graph"));
  EXPECT_EQ(grad_of(x), Floats({12}));
}

TEST(Backward, WorksAgainAfterAFailedPass) {
  const Variable x = leaf({3});
  const Variable failing = probe(x * 2, [] { throw std::out_of_range("in backward"); }) + x;
  EXPECT_THROW(failing.backward(), std::out_of_range);
  EXPECT_TRUE(grad_enabled());
  (x * 5).backward();
  EXPECT_EQ(grad_of(x), Floats({5}));
}

TEST(Backward, RunsOnSeveralThreadsAtOnce) {
  const auto train = [](float factor) {
    const Variable x = leaf({1});
    for (int step = 0; step < 200; ++step) chain(x * factor, 10).backward();
    return grad_of(x);
  };
  auto other = std::async(std::launch::async, train, 2);
  EXPECT_EQ(train(3), Floats({600}));
  EXPECT_EQ(other.get(), Floats({400}));
}

TEST(DeepGraph, DoesNotOverflowTheStackInBackward) {
  const Variable x = leaf({1});
  chain(x * 2, deep).backward();
  EXPECT_EQ(grad_of(x), Floats({2}));
}

TEST(DeepGraph, DoesNotOverflowTheStackWhenDropped) {
  const size_t before = memory_stats().used_bytes;
  {
    Variable y = leaf({1});
    for (int i = 0; i < deep; ++i) y = y * y;
  }
  EXPECT_EQ(memory_stats().used_bytes, before);
}

TEST(SavedTensors, AreFreedAsBackwardGoes) {
  constexpr int layers = 12;
  const Variable x = Variable::parameter(Tensor::ones({1 << 16}));
  const size_t layer_bytes = x.value().nbytes();
  const size_t before = memory_stats().used_bytes;
  std::vector<size_t> used;
  Variable y = x;
  for (int layer = 0; layer < layers; ++layer) {
    y = tanh(probe(y, [&] { used.push_back(memory_stats().used_bytes); }));
  }
  y = sum(y);
  EXPECT_GE(memory_stats().used_bytes, before + layers * layer_bytes);
  y.backward();
  ASSERT_EQ(std::ssize(used), layers);
  for (int layer = 1; layer < layers; ++layer)
    EXPECT_LE(used[layer] + layer_bytes, used[layer - 1]);
  // The root is still alive, and all that is left is the gradient.
  EXPECT_LT(memory_stats().used_bytes, before + 2 * layer_bytes);
}

TEST(SavedTensors, AreOnlyThoseThatBackwardReads) {
  const Variable x = Variable::parameter(Tensor::ones({1 << 16}));
  const size_t before = memory_stats().used_bytes;
  const Variable y = mean(cat({-(x + x) * 2, x - 1}).reshape({2, -1}).slice(1, 0, 9));
  EXPECT_LT(memory_stats().used_bytes, before + x.value().nbytes());
}

TEST(SavedTensors, ThatWereChangedAreCaughtByName) {
  const Variable x = leaf({1, 2});
  const Variable through_input = sum(log(x));
  const Variable output = exp(x);
  x.value().select(0, 1).fill(5);
  output.value() += 1;
  EXPECT_THAT(backward_error(through_input), HasSubstr("log"));
  EXPECT_THAT(backward_error(sum(output)), HasSubstr("exp"));
  EXPECT_FALSE(x.grad().defined());
}

TEST(SavedTensors, AWeightUpdatedBeforeBackwardIsCaught) {
  const Variable images = Variable::parameter(Tensor::ones({1, 2, 3, 3}));
  const Variable weight = Variable::parameter(Tensor::ones({2, 2, 3, 3}));
  const Variable convolved = sum(conv2d(images, weight));
  const Variable projected = sum(linear(images.flatten(1), weight.flatten(1)));
  weight.value() *= 2;
  EXPECT_THAT(backward_error(convolved), HasSubstr("conv2d"));
  EXPECT_THROW(projected.backward(), Error);
}

TEST(SavedTensors, AChangeToWhatWasNotSavedIsHarmless) {
  const Variable x = leaf({1});
  const Variable y = (x + 1) * 3;
  x.value().fill(9);
  y.backward();
  EXPECT_EQ(grad_of(x), Floats({3}));
}

TEST(SavedTensors, BatchNormMayRunTwiceBeforeBackward) {
  const Variable bias = leaf({0});
  const ChannelMoments running{Tensor::zeros({1}), Tensor::ones({1})};
  const auto normalised = [&] {
    return sum(batch_norm(Tensor::from<float>({1, 3}, {2, 1}), leaf({1}), bias, running));
  };
  (normalised() + normalised()).backward();
  EXPECT_EQ(grad_of(bias), Floats({4}));
}

TEST(NoGrad, RecordsNothingAndNests) {
  const Variable x = leaf({2});
  {
    const NoGrad outer;
    {
      const NoGrad inner;
    }
    EXPECT_FALSE(grad_enabled());
    EXPECT_EQ((x * x).item(), 4);
    EXPECT_FALSE((x * x).requires_grad());
    EXPECT_FALSE(x.reshape({1}).requires_grad());
    EXPECT_TRUE(leaf({1}).requires_grad());
  }
  EXPECT_TRUE((x * x).requires_grad());
}

TEST(NoGrad, HoldsForOneThread) {
  const NoGrad scope;
  EXPECT_TRUE(std::async(std::launch::async, grad_enabled).get());
}

TEST(NoGrad, HoldsDuringBackward) {
  bool enabled = true;
  probe(leaf({1}), [&] { enabled = grad_enabled(); }).backward();
  EXPECT_FALSE(enabled);
  EXPECT_TRUE(grad_enabled());
}

TEST(NoGrad, DoesNotStopBackwardThroughAnEarlierGraph) {
  const Variable x = leaf({2});
  const Variable y = x * x;
  const NoGrad scope;
  y.backward();
  EXPECT_EQ(grad_of(x), Floats({4}));
  EXPECT_FALSE(grad_enabled());
}

TEST(Variable, SharesItsValueAndPrintsIt) {
  const Tensor value = Tensor::from<float>({1.5, 2});
  const Variable x = Variable::parameter(value);
  EXPECT_TRUE(x.value().shares_storage_with(value));
  EXPECT_TRUE(x.is_same(Variable(x)));
  EXPECT_FALSE(x.is_same(Variable::parameter(value)));
  EXPECT_FALSE(Variable(Tensor()).defined());
  EXPECT_FALSE(Variable().value().defined());
  EXPECT_THAT((std::ostringstream() << x).str(), HasSubstr(to_string(value)));
}

TEST(Variable, OperationsRefuseBadArgumentsByName) {
  const auto ones = [](const Shape& shape) { return Variable::parameter(Tensor::ones(shape)); };
  const auto batch_norm_error = [&](const Shape& shape, const BatchNormOptions& options) {
    return error_from([&] { batch_norm(ones(shape), ones({3}), ones({3}), {}, options); });
  };
  EXPECT_THAT(error_from([&] { linear(ones({2, 3}), ones({4, 5})); }),
              AllOf(HasSubstr("linear"), HasSubstr("[2, 3]"), HasSubstr("[4, 5]")));
  EXPECT_THAT(error_from([&] { linear(ones({2, 3}), ones({4, 3}), ones({3})); }),
              AllOf(HasSubstr("linear"), HasSubstr("bias")));
  EXPECT_THAT(batch_norm_error({1, 3}, {}), AllOf(HasSubstr("batch_norm"), HasSubstr("[1, 3]")));
  EXPECT_THAT(batch_norm_error({2, 3}, {.training = false}), HasSubstr("batch_norm"));
  EXPECT_THAT(batch_norm_error({2, 3}, {.residual = ones({4, 3})}),
              AllOf(HasSubstr("residual"), HasSubstr("[4, 3]")));
}

}  // namespace
}  // namespace lockstep::testing
