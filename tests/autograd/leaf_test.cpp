#include <stdexcept>
#include <string>

#include <gmock/gmock.h>

#include "lockstep/autograd/image_ops.h"
#include "lockstep/autograd/ops.h"

#include "autograd/helpers.h"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

TEST(Grad, AccumulatesAcrossPassesUntilZeroed) {
  Variable x = leaf({1, 2});
  EXPECT_FALSE(x.grad().defined());
  sum(x * x).backward();
  sum(x).backward();
  EXPECT_EQ(grad_of(x), Floats({3, 5}));

  const auto* memory = x.grad().data<float>();
  x.zero_grad();
  EXPECT_FALSE(x.grad().defined());
  sum(x * 7).backward();
  EXPECT_EQ(grad_of(x), Floats({7, 7}));
  EXPECT_EQ(x.grad().data<float>(), memory);
}

TEST(Grad, OfTwoLeavesNeverShareMemory) {
  const Variable a = leaf({1, 2});
  const Variable b = leaf({3, 4});
  const Tensor upstream = Tensor::from<float>({5, 6});
  (a + b).backward({.gradient = upstream});
  a.backward({.gradient = upstream});
  EXPECT_EQ(grad_of(a), Floats({10, 12}));
  EXPECT_EQ(grad_of(b), Floats({5, 6}));
  EXPECT_EQ(upstream.to_vector(), Floats({5, 6}));
}

TEST(Grad, ThatIsSharedInsideTheGraphIsNotAddedToInPlace) {
  const Variable x = leaf({1, 1});
  const Variable y = leaf({1, 1});
  const Variable a = x * 1;
  const Variable b = y * 1;
  const Variable again = a * 10;
  sum((a + b + again) * Tensor::from<float>({1, 2})).backward();
  EXPECT_EQ(grad_of(x), Floats({11, 22}));
  EXPECT_EQ(grad_of(y), Floats({1, 2}));
}

TEST(Grad, HasTheOrderInMemoryOfTheValue) {
  for (const Layout layout : {Layout::row_major, Layout::channels_last}) {
    const Variable weight = Variable::parameter(Tensor::ones({8, 8, 3, 3}, {.layout = layout}));
    sum(conv2d(Tensor::ones({1, 8, 4, 4}), weight)).backward();
    EXPECT_EQ(weight.grad().strides(), weight.value().strides());
  }
  const Variable matrix = Variable::parameter(Tensor::ones({2, 3}).transpose(0, 1));
  sum(matrix).backward();
  EXPECT_EQ(matrix.grad().strides(), Strides({1, 3}));
}

TEST(Grad, IsSetByCopying) {
  Variable x = leaf({1, 2});
  const Tensor given = Tensor::from<float>({5, 6});
  x.set_grad(given);
  sum(x).backward();
  EXPECT_EQ(grad_of(x), Floats({6, 7}));
  EXPECT_EQ(given.to_vector(), Floats({5, 6}));
  EXPECT_THAT(error_from([&] { x.set_grad(Tensor::ones({3})); }),
              AllOf(HasSubstr("[2]"), HasSubstr("[3]")));
}

TEST(Grad, IsFreedWithItsLeaf) {
  const size_t before = memory_stats().used_bytes;
  sum(leaf({1, 2}) * 2).backward();
  EXPECT_EQ(memory_stats().used_bytes, before);
}

TEST(Leaf, MustBeFloatingPoint) {
  EXPECT_THAT(error_from([] { Variable::parameter(Tensor::arange(2)); }), HasSubstr("int64"));
  EXPECT_THROW(Variable(Tensor::arange(2)).set_requires_grad(true), Error);
}

TEST(Leaf, CanBeFrozenAndThawed) {
  Variable x = leaf({2});
  const Variable y = leaf({3});
  x.set_requires_grad(false);
  EXPECT_FALSE((x * 2).requires_grad());
  const Variable while_frozen = x * y;
  x.set_requires_grad(true);
  while_frozen.backward();
  EXPECT_FALSE(x.grad().defined());
  (x * y).backward();
  EXPECT_EQ(grad_of(x), Floats({3}));
  EXPECT_EQ(grad_of(y), Floats({4}));
}

TEST(Leaf, AResultIsNotOne) {
  Variable result = leaf({1}) * 2;
  EXPECT_THROW(result.set_requires_grad(false), Error);
  EXPECT_THROW(result.keep_grad_in(Tensor::zeros({1})), Error);
  EXPECT_THROW((void)result.on_grad_ready([] {}), Error);
}

TEST(KeepGradIn, WritesEveryPassIntoTheBufferAndNowhereElse) {
  const Tensor bucket = Tensor::full({4}, 9);
  Variable x = leaf({1, 2});
  x.keep_grad_in(bucket.slice(0, 1, 3));
  EXPECT_FALSE(x.grad().defined());
  sum(x * x).backward();
  sum(x).backward();
  EXPECT_EQ(bucket.to_vector(), Floats({9, 3, 5, 9}));
  x.zero_grad();
  sum(x).backward();
  EXPECT_EQ(bucket.to_vector(), Floats({9, 1, 1, 9}));
  x.set_grad(Tensor::from<float>({7, 8}));
  EXPECT_EQ(bucket.to_vector(), Floats({9, 7, 8, 9}));
  EXPECT_TRUE(x.grad().shares_storage_with(bucket));
}

TEST(KeepGradIn, CarriesOverAGradientThatExists) {
  Variable x = leaf({1, 2});
  sum(x * x).backward();
  const Tensor buffer = Tensor::zeros({2});
  x.keep_grad_in(buffer);
  EXPECT_EQ(buffer.to_vector(), Floats({2, 4}));
  EXPECT_EQ(grad_of(x), Floats({2, 4}));
}

TEST(KeepGradIn, RefusesABufferThatDoesNotFit) {
  Variable x = Variable::parameter(Tensor::ones({2, 2}));
  for (const Tensor& buffer : {Tensor::zeros({4}), Tensor::zeros({2, 2}).transpose(0, 1),
                               Tensor::zeros({2, 2}, {.dtype = DType::float16})}) {
    EXPECT_THAT(error_from([&] { x.keep_grad_in(buffer); }), HasSubstr("keep_grad_in"));
  }
}

TEST(Hook, RunsOncePerPassWhenASharedParameterIsComplete) {
  Variable shared = leaf({2});
  Floats seen;
  const HookHandle hook = shared.on_grad_ready([&] { seen.push_back(shared.grad().item()); });
  (shared * shared * shared + shared).backward();
  (leaf({1}) * shared.value()).backward();
  (shared * 1).backward();
  EXPECT_EQ(seen, Floats({13, 14}));
}

TEST(Hook, RunsBeforeBackwardReachesEarlierLayers) {
  Variable first = leaf({1});
  Variable last = leaf({1});
  std::string events;
  const HookHandle on_first = first.on_grad_ready([&] { events += "first "; });
  const HookHandle on_last = last.on_grad_ready([&] { events += "last "; });
  (probe(first * 2, [&] { events += "between "; }) * last).backward();
  EXPECT_EQ(events, "last between first ");
}

TEST(Hook, LastsAsLongAsItsHandle) {
  Variable x = leaf({1});
  std::string events;
  HookHandle a = x.on_grad_ready([&] { events += "a"; });
  const Variable y = x * 2;
  const HookHandle b = x.on_grad_ready([&] { events += "b"; });
  y.backward({.retain_graph = true});
  a = {};
  y.backward();
  EXPECT_EQ(events, "abb");
}

TEST(Hook, MayDropItselfAndAddOthers) {
  Variable x = leaf({1});
  int calls = 0;
  std::vector<HookHandle> others;
  HookHandle once;
  once = x.on_grad_ready([&] {
    once = {};
    while (others.size() < 9) others.push_back(x.on_grad_ready([] {}));
    ++calls;
  });
  x.backward();
  x.backward();
  EXPECT_EQ(calls, 1);
}

TEST(AfterBackward, RunsInOrderWhenEveryGradientIsDone) {
  const Variable early = leaf({3});
  Variable late = leaf({5});
  Floats seen;
  const HookHandle hook = late.on_grad_ready([&] {
    autograd::after_backward([&] { seen.push_back(early.grad().item()); });
    autograd::after_backward([&] { seen.push_back(late.grad().item()); });
  });
  (early * 1 * late).backward();
  (early * 1).backward();
  EXPECT_EQ(seen, Floats({5, 3}));
}

TEST(AfterBackward, IsForgottenWhenThePassFails) {
  bool called = false;
  const Variable failing = probe(leaf({1}), [] { throw std::out_of_range("in backward"); });
  const Variable root = probe(failing, [&] { autograd::after_backward([&] { called = true; }); });
  EXPECT_THROW(root.backward(), std::out_of_range);
  (leaf({1}) * 2).backward();
  EXPECT_FALSE(called);
}

TEST(AfterBackward, BelongsToTheInnermostPass) {
  std::string events;
  const auto announce = [&](const char* name) {
    autograd::after_backward([&events, name] { events += name; });
  };
  const Variable inner = probe(leaf({1}), [&] { announce("inner "); });
  probe(leaf({1}), [&] {
    inner.backward();
    announce("outer ");
    events += "between ";
  }).backward();
  EXPECT_EQ(events, "inner between outer ");
}

TEST(AfterBackward, NeedsAPass) {
  EXPECT_THAT(error_from([] { autograd::after_backward([] {}); }), HasSubstr("after_backward"));
}

}  // namespace
}  // namespace lockstep::testing
