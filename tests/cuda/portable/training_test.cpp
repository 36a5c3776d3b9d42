#include <limits>
#include <memory>

#include <gmock/gmock.h>

#include "lockstep/autograd/autocast.h"
#include "lockstep/data/loader.h"
#include "lockstep/nn/loss.h"
#include "lockstep/nn/loss_scaler.h"
#include "lockstep/tensor/ops.h"

#include "cuda/portable/helpers.h"
#include "support/errors.h"

namespace lockstep::testing {
namespace {

using Parameters = std::vector<Variable>;
using MakeOptimizer = std::function<std::unique_ptr<nn::Optimizer>(const Parameters&)>;

TEST(GpuTraining, TheLossAndItsGradientAreTheCpus) {
  Rng rng;
  for (const int64_t classes : {1, 10, 333}) {
    const Tensor labels = (rand({7}, rng) * classes).to(DType::int64);
    const Variable here = Variable::parameter(randn({7, classes}, rng) * 20);
    const Variable there = Variable::parameter(here.value().to(gpu));
    const Variable expected = nn::cross_entropy(here, labels, {.label_smoothing = 0.1});
    const Variable loss = nn::cross_entropy(there, labels.to(gpu), {.label_smoothing = 0.1});
    expected.backward();
    loss.backward();
    EXPECT_NEAR(loss.item(), expected.item(), 1e-4);
    EXPECT_LT(max(abs(there.grad().to(Device::cpu()) - here.grad())).item(), 1e-6);
  }
}

TEST(GpuTraining, TheElementLossesAndTheirGradientsAreTheCpus) {
  const Tensor values = Tensor::from<float>({0, 1, 0.3F, 0.9F, 1e-10F});
  const Tensor target = Tensor::from<float>({0, 1, 0.5F, 0, 0});
  for (const auto loss :
       {nn::mse_loss, nn::binary_cross_entropy, nn::binary_cross_entropy_with_logits}) {
    const auto value_and_gradient = [&](Device device) {
      const Variable input = Variable::parameter(values.to(device));
      const Variable result = loss(input, target.to(device), {});
      result.backward();
      return cat({result.value().reshape({1}), input.grad()});
    };
    EXPECT_TRUE(is_near(value_and_gradient(gpu), value_and_gradient(Device::cpu()), 1e-6));
  }
}

TEST(GpuTraining, ABadLabelIsReportedByTheNextRead) {
  const Variable loss = nn::cross_entropy(Tensor::zeros({2, 3}, {.device = gpu}),
                                          Tensor::from<int64_t>({1, 3}).to(gpu));
  EXPECT_REFUSED(loss.item(), "the label 3, but there are 3 classes");
  EXPECT_EQ(Tensor::ones({}, {.device = gpu}).item(), 1);
}

/// More parameters than one launch takes, of which some span several blocks.
Tensor after_three_steps(Device device, const MakeOptimizer& make) {
  Rng rng;
  Parameters parameters;
  for (int i = 0; i < 330; ++i) {
    parameters.push_back(
        Variable::parameter(randn({i % 150 == 0 ? 9001 : i % 7 + 1}, rng).to(device)));
  }
  const auto optimizer = make(parameters);
  for (int step = 0; step < 3; ++step) {
    optimizer->zero_grad();
    for (size_t i = step; i < parameters.size(); ++i) {
      parameters[i].set_grad(randn(parameters[i].shape(), rng).to(device));
    }
    optimizer->set_lr(0.1 / (step + 1));
    optimizer->step();
  }
  std::vector<Tensor> values;
  for (const Variable& parameter : parameters)
    values.push_back(parameter.value().to(Device::cpu()));
  return cat(values);
}

template <typename Optimizer, typename Options>
void expect_the_cpus_updates(const Options& options) {
  const auto make = [&](const Parameters& all) {
    return std::make_unique<Optimizer>(all, options);
  };
  EXPECT_TRUE(is_near(after_three_steps(gpu, make), after_three_steps(Device::cpu(), make), 1e-6));
}

TEST(GpuTraining, ParameterGroupsAreTheCpus) {
  const auto make = [](const Parameters& all) {
    return std::make_unique<nn::AdamW>(std::vector<nn::ParameterGroup>{
        {.parameters = {all.begin(), all.begin() + 9}, .lr_scale = 0.1, .weight_decay = 0.5},
        {},
        {.parameters = {all.begin() + 9, all.end()}}});
  };
  EXPECT_TRUE(is_near(after_three_steps(gpu, make), after_three_steps(Device::cpu(), make), 1e-6));
}

TEST(GpuTraining, TheOptimizersAreTheCpus) {
  expect_the_cpus_updates<nn::Sgd>(nn::SgdOptions{});
  expect_the_cpus_updates<nn::Sgd>(
      nn::SgdOptions{.momentum = 0.9, .weight_decay = 0.1, .nesterov = true});
  expect_the_cpus_updates<nn::Adam>(nn::AdamOptions{.weight_decay = 0.1});
  expect_the_cpus_updates<nn::AdamW>(nn::AdamWOptions{.weight_decay = 0.1});
}

/// The state after two good steps, with a step that overflows before each if `spoil` is set.
StateDict after_scaled_steps(Device device, bool spoil) {
  nn::Sequential network = small_network(device);
  nn::Sgd sgd(network.parameters(), {.lr = 0.1, .momentum = 0.9});
  nn::LossScaler scaler(network, sgd, {.initial_scale = 64});
  Rng rng;
  const Tensor images = randn({6, 3, 8, 8}, rng).to(device);
  const Tensor labels = Tensor::from<int64_t>({0, 1, 2, 3, 4, 0}).to(device);
  const Autocast autocast(DType::float16);
  for (int step = 0; step < 4; ++step) {
    if (step % 2 == 0 && !spoil) continue;
    network.reseed(Rng(step));
    sgd.zero_grad();
    scaler.begin_step();
    scaler.scale(nn::cross_entropy(network(images), labels) * (step % 2 == 0 ? 1e9 : 1)).backward();
    scaler.unscale();
    nn::clip_grad_norm(network.parameters(), 1);
    scaler.step();
  }
  EXPECT_EQ(scaler.skipped_steps(), spoil ? 2 : 0);
  EXPECT_EQ(scaler.current_scale(), spoil ? 16 : 64);
  return network.state_dict();
}

TEST(GpuTraining, AnOverflowInFloat16LeavesNoTrace) {
  EXPECT_TRUE(
      is_near(after_scaled_steps(gpu, true), after_scaled_steps(Device::cpu(), false), 1e-2));
}

TEST(GpuLoader, GivesTheCpusBatchesToAConsumerThatNeverWaits) {
  Rng rng;
  const data::TensorDataset pictures((rand({23, 3, 6, 6}, rng) * 256).to(DType::uint8),
                                     Tensor::arange(23));
  const data::DistributedSampler sampler(pictures.size());
  const auto two_epochs = [&](Device device, int workers) {
    data::Loader loader(pictures, sampler,
                        {.batch_size = 2,
                         .workers = workers,
                         .transform = data::random_horizontal_flip(),
                         .normalize = {{0.4, 0.5, 0.6}, {0.3}},
                         .device = device});
    std::vector<Tensor> parts;
    for (const int epoch : {0, 1}) {
      for (const auto& [images, labels] : loader.epoch(epoch)) {
        parts.insert(parts.end(), {images.flatten(), labels.to(DType::float32)});
      }
    }
    return cat(parts);
  };
  const Tensor expected = two_epochs(Device::cpu(), 0);
  in_each_stream_order([&] {
    for (const int workers : {0, 2}) EXPECT_TRUE(is_near(two_epochs(gpu, workers), expected, 0));
  });
}

TEST(GpuLoader, BringsNamedTensorsWithOrWithoutImages) {
  struct WithImages : data::TensorDictDataset {
    using TensorDictDataset::TensorDictDataset;
    data::Sample get(int64_t index) const override {
      data::Sample sample = TensorDictDataset::get(index);
      sample.image = sample.tensors.at("bytes");
      return sample;
    }
  };
  const std::map<std::string, Tensor> tensors{
      {"bytes", Tensor::arange(45).to(DType::uint8).reshape({5, 3, 1, 3})},
      {"empty", Tensor::zeros({5, 0})},
      {"ids", Tensor::arange(5)}};
  const auto check = [&](const data::Dataset& dataset, bool has_images) {
    const data::ValidationSampler in_order(5);
    data::Loader loader(dataset, in_order, {.batch_size = 2, .device = gpu});
    int64_t first = 0;
    for (const data::Batch& batch : loader.epoch(0)) {
      for (const auto& [name, all] : tensors) {
        EXPECT_EQ(batch.at(name).device(), gpu);
        EXPECT_EQ(batch.at(name).dtype(), all.dtype());
        EXPECT_EQ(batch.at(name).to_vector(), all.slice(0, first, first + 2).to_vector());
      }
      ASSERT_EQ(batch.images.defined(), has_images);
      if (has_images) {
        EXPECT_TRUE(is_near(batch.images, batch.at("bytes") / 255, 0));
      }
      first += batch.size();
    }
    EXPECT_EQ(first, 5);
  };
  in_each_stream_order([&] {
    check(data::TensorDictDataset(tensors), false);
    check(WithImages(tensors), true);
  });
}

}  // namespace
}  // namespace lockstep::testing
