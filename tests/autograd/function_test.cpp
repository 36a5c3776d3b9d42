#include "lockstep/autograd/function.h"

#include <cmath>

#include <gmock/gmock.h>

#include "lockstep/autograd/gradcheck.h"
#include "lockstep/autograd/ops.h"

#include "autograd/helpers.h"

namespace lockstep::testing {
namespace {

using autograd::Context;
using autograd::gradcheck;
using autograd::Gradients;
using autograd::record;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Variables = std::vector<Variable>;

/// x squared. Its gradient is right when `factors` are all 2.
Variable square(const Variable& x, const Floats& factors = {2}) {
  return record("square", x.value() * x.value(), {x}, {x.value()},
                [factors](const Context& context) -> Gradients {
                  return {Tensor::from(factors) * context.saved(0) * context.grad()};
                });
}

/// A single number, whose backward function hands out `gradients`.
Variable giving(const Gradients& gradients, const Variables& inputs) {
  return record("giving", Tensor::ones({}), inputs, {},
                [gradients](const Context& /*context*/) { return gradients; });
}

TEST(Function, JoinsTheBuiltInOnes) {
  const Variable x = leaf({1, 2});
  const Variable y = sum(3 * square(x + 1));
  y.backward();
  EXPECT_EQ(y.item(), 39);
  EXPECT_EQ(grad_of(x), Floats({12, 18}));
}

TEST(Function, OfConstantsKeepsNothing) {
  const size_t before = memory_stats().used_bytes;
  const Variable y = square(Tensor::ones({1 << 16}));
  EXPECT_FALSE(y.requires_grad());
  EXPECT_LT(memory_stats().used_bytes, before + 2 * y.value().nbytes());
}

TEST(Function, IsToldWhichGradientsAreNeeded) {
  std::vector<bool> needed;
  record("asking", Tensor::ones({}), {Tensor::ones({}), leaf({1}), Variable()}, {Tensor()},
         [&](const Context& context) {
           needed = {context.needs(0), context.needs(1), context.needs(2)};
           EXPECT_FALSE(context.saved(0).defined());
           return Gradients(3);
         })
      .backward();
  EXPECT_THAT(needed, ElementsAre(false, true, false));
}

TEST(Function, HasItsGradientsSummedAndConvertedToFit) {
  const Variable x = Variable::parameter(Tensor::ones({2, 1}, {.dtype = DType::bfloat16}));
  giving({Tensor::ones({5, 2, 3})}, {x}).backward();
  EXPECT_EQ(x.grad().shape(), x.shape());
  EXPECT_EQ(x.grad().dtype(), DType::bfloat16);
  EXPECT_EQ(grad_of(x), Floats({15, 15}));
}

TEST(Function, MayGiveNoGradientToAnInput) {
  const Variable cut_off = leaf({1});
  const Variable also_elsewhere = leaf({1});
  (also_elsewhere * 3 + giving({{}, {}}, {cut_off * 2, also_elsewhere * 2})).backward();
  EXPECT_FALSE(cut_off.grad().defined());
  EXPECT_EQ(grad_of(also_elsewhere), Floats({3}));
}

TEST(Function, KeepsOwnershipOfWhatItHandsOut) {
  const Variable x = leaf({1});
  const Tensor kept = Tensor::from<float>({5});
  giving({kept, kept}, {x, x}).backward();
  giving({kept}, {x}).backward();
  EXPECT_EQ(grad_of(x), Floats({15}));
  EXPECT_EQ(kept.item(), 5);
}

TEST(Function, IsNamedInItsMistakes) {
  const Variable x = leaf({1, 2});
  EXPECT_THAT(backward_error(giving({}, {x})), HasSubstr("giving"));
  EXPECT_THAT(backward_error(giving({Tensor::ones({3})}, {x})),
              AllOf(HasSubstr("giving"), HasSubstr("[2]"), HasSubstr("[3]")));
  const Variable forgetful =
      record("forgetful", Tensor::ones({}), {x}, {},
             [](const Context& context) { return Gradients{context.saved(0)}; });
  EXPECT_THAT(backward_error(forgetful), HasSubstr("forgetful"));

  const Variable stale = sum(square(x));
  x.value() *= 2;
  EXPECT_THAT(backward_error(stale), HasSubstr("square"));
}

Tensor sample() {
  return Tensor::from<float>({0.5, -1, 1.5, 0.25, -0.75, 1}, {2, 3});
}

TEST(Gradcheck, PassesARightFunctionAndLeavesItsInputsAlone) {
  const std::vector inputs{sample(), sample().transpose(0, 1), Tensor::arange(2), sample()};
  const auto result =
      gradcheck([](const Variables& x) { return tanh(matmul(square(x[0]), x[1])) * x[2]; }, inputs);
  EXPECT_TRUE(result) << result.message;
  EXPECT_EQ(inputs[0].to_vector(), sample().to_vector());
}

TEST(Gradcheck, NamesTheElementThatIsWrong) {
  const auto result = gradcheck([](const Variables& x) { return x[0] + square(x[1], {2, 2, 3}); },
                                {sample(), sample()});
  EXPECT_FALSE(result);
  EXPECT_THAT(result.message, AllOf(HasSubstr("input 1"), HasSubstr("2")));
}

TEST(Gradcheck, SeesAMistakeThatSummingTheResultWouldHide) {
  const auto forgets_to_transpose = [](const Variables& x) {
    return record("transpose", x[0].value().transpose(0, 1), {x[0]}, {},
                  [](const Context& context) { return Gradients{context.grad()}; });
  };
  EXPECT_FALSE(gradcheck(forgets_to_transpose, {Tensor::ones({2, 2})}));
}

TEST(Gradcheck, FailsAMissingOrNanGradient) {
  EXPECT_FALSE(
      gradcheck([](const Variables& x) { return x[0] * x[1].value(); }, {sample(), sample()}));
  EXPECT_FALSE(gradcheck([](const Variables& x) { return square(x[0], {NAN}); }, {sample()}));
}

TEST(Gradcheck, HeedsItsOptions) {
  const auto slightly_wrong = [](const Variables& x) { return square(x[0], {2.1}); };
  EXPECT_FALSE(gradcheck(slightly_wrong, {sample()}));
  EXPECT_TRUE(gradcheck(slightly_wrong, {sample()}, {.relative_tolerance = 0.1}));
  EXPECT_TRUE(gradcheck(slightly_wrong, {sample()}, {.absolute_tolerance = 1}));

  const auto kinked = [](const Variables& x) { return relu(x[0]); };
  EXPECT_TRUE(gradcheck(kinked, {sample()}));
  EXPECT_FALSE(gradcheck(kinked, {sample()}, {.step = 1}));
}

}  // namespace
}  // namespace lockstep::testing
