#include <cmath>
#include <limits>

#include <gtest/gtest.h>

#include "lockstep/autograd/autocast.h"
#include "lockstep/autograd/function.h"
#include "lockstep/autograd/ops.h"
#include "lockstep/nn/layers.h"
#include "lockstep/nn/optimizers.h"
#include "lockstep/tensor/ops.h"

#include "cuda/portable/helpers.h"

// A GPU does the work of many operations in one launch. Nobody may be able to tell.
namespace lockstep::testing {
namespace {

using Values = std::vector<float>;

Variable parameter_on_gpu(const Values& values) {
  return Variable::parameter(Tensor::from(values).to(gpu));
}

/// Passes the gradient on, after calling `look`.
Variable watched(const Variable& x, const std::function<void()>& look) {
  return autograd::record("watched", x.value(), {x}, {}, [look](const autograd::Context& context) {
    look();
    return autograd::Gradients{context.grad()};
  });
}

TEST(QueuedGradients, AreFinishedForWhoeverLooks) {
  const Variable first = parameter_on_gpu({2});
  const Variable middle = parameter_on_gpu({3});
  Variable last = parameter_on_gpu({5});
  const Tensor buffer = Tensor::zeros({1}, {.device = gpu});
  last.keep_grad_in(buffer);
  Values seen;
  const HookHandle hook = last.on_grad_ready([&] { seen.push_back(buffer.item()); });
  (watched(first * 1, [&] { seen.push_back(middle.grad().item()); }) * middle * last).backward();
  EXPECT_EQ(seen, Values({6, 10}));
  EXPECT_EQ(first.grad().item(), 15);
}

TEST(QueuedGradients, AreFinishedBeforeTheCallbacksOfThePass) {
  Variable x = parameter_on_gpu({3});
  const Tensor buffer = Tensor::zeros({1}, {.device = gpu});
  x.keep_grad_in(buffer);
  float seen = 0;
  watched(x * x, [&] { autograd::after_backward([&] { seen = buffer.item(); }); }).backward();
  EXPECT_EQ(seen, 6);
}

TEST(QueuedGradients, SurviveAFailureAndANestedPass) {
  const Variable first = parameter_on_gpu({2});
  const Variable last = parameter_on_gpu({3});
  EXPECT_THROW((watched(first, [] { throw Error("stop"); }) * last).backward(), Error);
  EXPECT_EQ(last.grad().item(), 2);

  const Variable inner = last * 10;
  Variable(last).zero_grad();
  (watched(first, [&] { inner.backward(); }) * last).backward();
  EXPECT_EQ(last.grad().item(), 12);
}

TEST(QueuedGradients, LeaveAFunctionFreeToUseItsMemoryAgain) {
  const Tensor scratch = Tensor::zeros({1}, {.device = gpu});
  const auto with_gradient = [&](const Variable& x, float gradient) {
    return autograd::record("fixed", x.value(), {x}, {}, [&, gradient](const autograd::Context&) {
      return autograd::Gradients{Tensor(scratch).fill(gradient)};
    });
  };
  const Variable a = parameter_on_gpu({0});
  const Variable b = parameter_on_gpu({0});
  (with_gradient(a, 1) + with_gradient(b, 2)).backward();
  EXPECT_EQ(a.grad().item(), 1);
  EXPECT_EQ(b.grad().item(), 2);
}

TEST(QueuedGradients, OfASharedWeightAreAddedInFloat32) {
  const Variable weight = Variable::parameter(Tensor::ones({1, 1}, {.device = gpu}));
  const Autocast autocast(DType::float16, {weight});
  const auto times = [&](float x) {
    return linear(Tensor::full({1, 1}, x, {.device = gpu}), weight);
  };
  (times(1) + times(4096) + times(1)).backward();
  EXPECT_EQ(weight.grad().item(), 4098);  // float16 has no such number.
}

/// More than one launch takes, with some that span several blocks, and some unaligned.
std::vector<Variable> many_parameters(Device device) {
  Rng rng;
  std::vector<Variable> parameters;
  for (int i = 0; i < 330; ++i) {
    const int64_t size = i % 110 == 0 ? 9001 : i % 7;
    const Tensor memory = randn({size + 1}, rng).to(device);
    Variable& parameter =
        parameters.emplace_back(Variable::parameter(memory.slice(0, i % 3 / 2, size + i % 3 / 2)));
    if (i % 4 == 2) parameter.keep_grad_in(Tensor::empty_like(memory).slice(0, 1, size + 1));
  }
  return parameters;
}

Tensor all_gradients(const std::vector<Variable>& parameters) {
  std::vector<Tensor> grads;
  grads.reserve(parameters.size());
  for (const Variable& parameter : parameters) grads.push_back(parameter.grad().to(Device::cpu()));
  return cat(grads);
}

TEST(BatchedCasts, AndAccumulatedGradientsHaveTheCpusBits) {
  const auto after_two_passes = [](Device device, DType dtype) {
    const std::vector<Variable> parameters = many_parameters(device);
    const Autocast scope(dtype, parameters);
    for (int pass = 0; pass < 2; ++pass) {
      std::vector<Variable> casts;
      casts.reserve(parameters.size());
      for (const Variable& parameter : parameters) casts.push_back(autocast(parameter));
      const Tensor whole = Tensor::empty({1}, {dtype, device});
      autograd::record("each its own value", whole, casts, {}, [&](const autograd::Context&) {
        autograd::Gradients grads;
        for (const Variable& cast : casts) grads.push_back(cast.value().clone());
        return grads;
      }).backward();
    }
    return all_gradients(parameters);
  };
  for (const DType dtype : {DType::float16, DType::bfloat16})
    EXPECT_TRUE(is_near(after_two_passes(gpu, dtype), after_two_passes(Device::cpu(), dtype), 0));
}

TEST(BatchedCasts, FollowAChangeOfTheParameterOrOfTheType) {
  const Variable weight = parameter_on_gpu({1});
  const Autocast scope(DType::float16, {weight, Variable(), Tensor::ones({1})});
  {
    const Autocast inner(DType::bfloat16);
    EXPECT_EQ(autocast(weight).value().dtype(), DType::bfloat16);
  }
  EXPECT_EQ(autocast(weight).item(), 1);
  weight.value().fill(2);
  EXPECT_EQ(autocast(weight).item(), 2);
}

TEST(BatchedClipping, IsTheCpus) {
  const auto norm_and_gradients = [](Device device, double most) {
    std::vector<Variable> parameters = many_parameters(device);
    parameters.push_back(Variable::parameter(Tensor::zeros({3}, {DType::float16, device})));
    for (Variable& parameter : parameters) parameter.set_grad(parameter.value());
    const Tensor norm = nn::clip_grad_norm(parameters, most).to(Device::cpu());
    parameters.pop_back();
    return StateDict{{"norm", norm}, {"gradients", all_gradients(parameters)}};
  };
  for (const double most : {0.5, 1e6}) {
    EXPECT_TRUE(
        is_near(norm_and_gradients(gpu, most), norm_and_gradients(Device::cpu(), most), 1e-6));
  }
}

TEST(BatchedClipping, TakesAnyTypeAndSpreadsANan) {
  Variable half = Variable::parameter(Tensor::zeros({1}, {DType::float16, gpu}));
  Variable full = parameter_on_gpu({0});
  half.set_grad(Tensor::from<float>({3}));
  full.set_grad(Tensor::from<float>({4}));
  EXPECT_EQ(nn::clip_grad_norm({half, full}, 2.5).item(), 5);
  EXPECT_EQ(half.grad().item(), 1.5);

  half.set_grad(Tensor::from<float>({std::numeric_limits<float>::quiet_NaN()}));
  nn::clip_grad_norm({half, full}, 1);
  EXPECT_TRUE(std::isnan(full.grad().item()));
}

TEST(GpuBatchNorm, HasTheSameBitsWhicheverBlockFinishesLast) {
  Rng rng;
  const Tensor images = randn({9, 40, 8, 8}, rng).to(DType::bfloat16).to(gpu);
  const Tensor upstream = randn(images.shape(), rng).to(gpu);
  const auto step = [&] {
    nn::BatchNorm2d layer({.channels = 40, .relu = true});
    layer.to(gpu);
    const Variable input = Variable::parameter(images);
    layer(input).backward({.gradient = upstream});
    StateDict all = layer.state_dict();
    all.insert({{"input's", input.grad()},
                {"weight's", layer.weight().grad()},
                {"bias's", layer.bias().grad()}});
    for (auto& [name, tensor] : all) tensor = tensor.to(Device::cpu());
    return all;
  };
  const StateDict expected = step();
  EXPECT_EQ(expected.at("num_batches_tracked").item(), 1);
  in_each_stream_order([&] { EXPECT_TRUE(is_near(step(), expected, 0)); });
}

}  // namespace
}  // namespace lockstep::testing
