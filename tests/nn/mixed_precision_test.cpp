#include <limits>

#include <gmock/gmock.h>

#include "lockstep/autograd/autocast.h"
#include "lockstep/nn/layers.h"
#include "lockstep/nn/loss_scaler.h"

#include "support/errors.h"

namespace lockstep::nn {
namespace {

using ::testing::FloatNear;
using ::testing::Pointwise;

/// A model with buffers, and an optimiser with state.
struct Learner {
  Variable loss(float spoiler = 1) { return mean(tanh(model(images))) * spoiler; }

  void scaled_step(LossScaler& scaler, float spoiler = 1) {
    adam.zero_grad();
    scaler.begin_step();
    scaler.scale(loss(spoiler)).backward();
    scaler.step();
  }

  std::string state() const { return encode_safetensors({model.state_dict()}); }

  Rng rng{3};
  Tensor images = randn({4, 2, 5, 5}, rng);
  Sequential model{Conv2d({.in = 2, .out = 3, .kernel = 3}, rng), BatchNorm2d({.channels = 3}),
                   Flatten(), Linear({.in = 27, .out = 2}, rng)};
  Adam adam{model.parameters(), {.lr = 0.1}};
};

constexpr float infinity = std::numeric_limits<float>::infinity();

TEST(Autocast, ComputesIn16BitsAndKeepsGradientsIn32) {
  Learner plain;
  plain.loss().backward();

  Learner mixed;
  Variable loss;
  {
    const Autocast autocast(DType::float16);
    loss = mixed.loss();
    const Autocast off(std::nullopt);
    EXPECT_EQ(mixed.model(mixed.images).value().dtype(), DType::float32);
  }
  EXPECT_EQ(loss.value().dtype(), DType::float16);
  EXPECT_EQ(autocast_dtype(), std::nullopt);
  loss.backward();
  const Tensor grad = mixed.model.parameters()[0].grad();
  EXPECT_EQ(grad.dtype(), DType::float32);
  EXPECT_THAT(grad.to_vector(),
              Pointwise(FloatNear(1e-3), plain.model.parameters()[0].grad().to_vector()));
  EXPECT_REFUSED(Autocast(DType::int64), "floating-point");
}

TEST(LossScaler, AnOverflowLeavesNoTrace) {
  Learner plain;
  Learner scaled;
  LossScaler scaler(scaled.model, scaled.adam);
  for (int step = 0; step < 3; ++step) {
    plain.adam.zero_grad();
    plain.loss().backward();
    plain.adam.step();
    scaled.scaled_step(scaler, infinity);
    scaled.scaled_step(scaler);
  }
  EXPECT_EQ(scaled.state(), plain.state());  // A power of two changes no bit.
  EXPECT_EQ(scaler.skipped_steps(), 3);
  EXPECT_EQ(scaler.current_scale(), 8192);
}

TEST(LossScaler, GrowsAfterGoodStepsInARowAndStopsAtItsMinimum) {
  Learner learner;
  LossScaler scaler(learner.model, learner.adam,
                    {.initial_scale = 4, .min_scale = 2, .growth_interval = 2});
  std::vector<double> scales;
  for (const float spoiler : {1.0F, infinity, infinity, 1.0F, 1.0F, 1.0F, 1.0F}) {
    learner.scaled_step(scaler, spoiler);
    scales.push_back(scaler.current_scale());
    EXPECT_EQ(scaler.is_at_min_scale(), scales.back() == 2);
  }
  EXPECT_THAT(scales, ::testing::ElementsAre(4, 2, 2, 2, 4, 4, 8));
}

TEST(LossScaler, SkipsForAnOptimizerOfTheUsersToo) {
  struct Counter : Optimizer {
    explicit Counter(const Module& module) : Optimizer(module.parameters(), 0) {}
    void step() override { ++steps; }
    int steps = 0;
  };
  Learner learner;
  Counter counter(learner.model);
  LossScaler scaler(learner.model, counter);
  for (const float spoiler : {1.0F, infinity, 1.0F}) learner.scaled_step(scaler, spoiler);
  EXPECT_EQ(counter.steps, 2);
}

TEST(LossScaler, RefusesMisuse) {
  Learner learner;
  EXPECT_REFUSED(LossScaler(learner.model, learner.adam).step(), "begin_step");
  EXPECT_REFUSED(LossScaler(learner.model, learner.adam, {.initial_scale = 0}), "initial_scale");
  EXPECT_REFUSED(learner.adam.step_unless(Tensor::zeros({2})), "whether to skip");
}

TEST(LossScaler, AndAdamGoOnFromTheirStateDicts) {
  const LossScalerOptions options{.initial_scale = 8, .growth_interval = 3};
  Learner first;
  LossScaler first_scaler(first.model, first.adam, options);
  for (const float spoiler : {1.0F, infinity, 1.0F}) first.scaled_step(first_scaler, spoiler);

  Learner second;
  LossScaler second_scaler(second.model, second.adam, options);
  second.model.load_state_dict(first.model.state_dict());
  second.adam.load_state_dict(
      decode_safetensors(encode_safetensors({first.adam.state_dict()})).tensors);
  second_scaler.load_state_dict(first_scaler.state_dict());
  EXPECT_REFUSED(second.adam.load_state_dict({{"0.momentum_buffer", Tensor::zeros({})}}),
                 "no state 0.momentum_buffer");
  EXPECT_REFUSED(second.adam.load_state_dict({{"1.exp_avg", Tensor::zeros({})}}), "must have [3]");
  EXPECT_REFUSED(second_scaler.load_state_dict({}), "good_steps");

  for (int step = 0; step < 2; ++step) {
    first.scaled_step(first_scaler);
    second.scaled_step(second_scaler);
  }
  EXPECT_EQ(second.state(), first.state());
  EXPECT_EQ(second_scaler.current_scale(), 8);
  EXPECT_EQ(second_scaler.skipped_steps(), 1);
}

}  // namespace
}  // namespace lockstep::nn
