#include "lockstep/nn/models.h"

#include <gmock/gmock.h>

#include "lockstep/nn/loss.h"
#include "lockstep/nn/optimizers.h"

namespace lockstep::nn {
namespace {

int64_t count_parameters(const Module& model) {
  int64_t count = 0;
  for (const Variable& parameter : model.parameters()) count += parameter.shape().numel();
  return count;
}

float train_step(Module& model, Optimizer& optimizer, const Tensor& images) {
  optimizer.zero_grad();
  const Variable loss = cross_entropy(model(images), Tensor::arange(images.size(0)));
  loss.backward();
  optimizer.step();
  return loss.item();
}

TEST(Models, LenetTakesBothKindsOfPicture) {
  Rng rng;
  Sequential for_mnist = lenet({}, rng);
  Sequential for_cifar = lenet({.classes = 100, .input = LenetInput::cifar}, rng);
  EXPECT_EQ(count_parameters(for_mnist), 61706);
  EXPECT_EQ(for_mnist(Tensor::zeros({2, 1, 28, 28})).shape(), (Shape{2, 10}));
  EXPECT_EQ(for_cifar(Tensor::zeros({2, 3, 32, 32})).shape(), (Shape{2, 100}));
}

TEST(Models, Resnet18HasTorchvisionsTensors) {
  Rng rng;
  Sequential model = resnet18({}, rng);
  const StateDict state = model.state_dict();
  EXPECT_EQ(count_parameters(model), 11689512);
  EXPECT_EQ(state.size(), 122U);
  EXPECT_EQ(state.at("conv1.weight").shape(), (Shape{64, 3, 7, 7}));
  EXPECT_EQ(state.at("layer2.0.downsample.0.weight").shape(), (Shape{128, 64, 1, 1}));
  EXPECT_EQ(state.at("layer4.1.bn2.num_batches_tracked").dtype(), DType::int64);
  const Tensor weight = state.at("layer2.0.conv1.weight");
  EXPECT_NEAR(mean(weight * weight).item() * 128 * 9, 2, 0.05);
  EXPECT_EQ(model(Tensor::zeros({2, 3, 33, 40})).shape(), (Shape{2, 1000}));
}

TEST(Models, Resnet20MemorisesABatch) {
  Rng rng;
  Sequential model = resnet20({}, rng);
  EXPECT_EQ(count_parameters(model), 269722);
  Sgd sgd(model.parameters(), {.lr = 0.02, .momentum = 0.9});
  const Tensor images = randn({6, 3, 9, 9}, rng);
  const float first = train_step(model, sgd, images);
  for (int step = 0; step < 15; ++step) train_step(model, sgd, images);
  EXPECT_LT(train_step(model, sgd, images), first / 10);
}

TEST(Models, AWarmStepAsksTheSystemForNoTensorMemory) {
#ifdef LOCKSTEP_SANITIZED
  GTEST_SKIP() << "sanitizer builds have no cache";
#endif
  Rng rng;
  Sequential model = resnet18({.classes = 10, .stem = Stem::cifar}, rng);
  Sgd sgd(model.parameters(), {.lr = 0.01, .momentum = 0.9});
  const Tensor images = randn({8, 3, 32, 32}, rng);
  for (int step = 0; step < 2; ++step) train_step(model, sgd, images);
  const MemoryStats warm = memory_stats();
  for (int step = 0; step < 3; ++step) train_step(model, sgd, images);
  EXPECT_EQ(memory_stats().system_allocations, warm.system_allocations);
  EXPECT_EQ(memory_stats().used_bytes, warm.used_bytes);
}

TEST(Models, TheOtherImagenetModelsHaveTorchvisionsTensors) {
  Rng rng;
  const auto check = [](Sequential model, int64_t parameters, const char* name,
                        const Shape& shape) {
    EXPECT_EQ(count_parameters(model), parameters);
    EXPECT_EQ(model.state_dict().at(name).shape(), shape);
    model.eval();
    EXPECT_EQ(model(Tensor::zeros({1, 3, 63, 63})).shape(), (Shape{1, 1000}));
  };
  check(resnet34({}, rng), 21797672, "layer3.5.conv2.weight", {256, 256, 3, 3});
  check(resnet50({}, rng), 25557032, "layer1.0.downsample.0.weight", {256, 64, 1, 1});
  check(alexnet({}, rng), 61100840, "classifier.4.weight", {4096, 4096});
}

}  // namespace
}  // namespace lockstep::nn
