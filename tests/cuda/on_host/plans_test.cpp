#include <cuda_runtime_api.h>
#include <gmock/gmock.h>

#include "lockstep/autograd/autocast.h"
#include "lockstep/nn/models.h"
#include "lockstep/tensor/cuda.h"
#include "lockstep/tensor/image_ops.h"

#include "stand_in/control.h"
#include "support/errors.h"

namespace lockstep::testing {
namespace {

struct Precision {
  const char* name;
  DType dtype;
  bool tf32;
  int oldest_architecture;
};

constexpr std::array precisions = {
    Precision{"fp32", DType::float32, false, 750}, Precision{"tf32", DType::float32, true, 800},
    Precision{"fp16", DType::float16, false, 750}, Precision{"bf16", DType::bfloat16, false, 800}};

struct Model {
  nn::Sequential network;
  Shape batch;
};

/// The models that ship. ResNet34 has ResNet18's convolutions.
std::vector<Model> models_on(Device gpu) {
  Rng rng;
  std::vector<Model> models;
  models.push_back({nn::lenet({}, rng), {64, 1, 28, 28}});
  models.push_back({nn::lenet({.input = nn::LenetInput::cifar}, rng), {128, 3, 32, 32}});
  models.push_back({nn::resnet20({}, rng), {128, 3, 32, 32}});
  models.push_back({nn::resnet18({.classes = 10, .stem = nn::Stem::cifar}, rng), {128, 3, 32, 32}});
  models.push_back({nn::resnet18({}, rng), {32, 3, 224, 224}});
  models.push_back({nn::resnet50({}, rng), {4, 3, 224, 224}});
  models.push_back({nn::alexnet({}, rng), {32, 3, 224, 224}});
  for (Model& model : models) model.network.to(gpu);
  return models;
}

constexpr std::array architectures = {750, 800, 860, 890, 900, 1000, 1200};

/// The parameter is a GPU's number. The real cuDNN makes the plans, and nothing is computed.
class Plans : public ::testing::TestWithParam<int> {
  stand_in::ScopedSettings scope_{[](stand_in::Settings& settings) {
    settings.architectures.assign(architectures.begin(), architectures.end());
    settings.gpus = architectures.size();
    settings.skip_arithmetic = settings.skip_kernels = true;
  }};
};

TEST_P(Plans, ExistForEachModelAndPrecision) {
  if (architectures[GetParam()] >= 1000 && CUDART_VERSION < 12080)
    GTEST_SKIP() << "Blackwell needs CUDA 12.8";
  const Device gpu = Device::cuda(GetParam());
  std::vector<Model> models = models_on(gpu);
  for (const auto& [name, dtype, tf32, oldest_architecture] : precisions) {
    if (architectures[GetParam()] < oldest_architecture) continue;
    SCOPED_TRACE(name);
    cuda::set_tf32(tf32);
    const Autocast autocast(dtype);
    stand_in::reset_counters();
    for (auto& [network, batch] : models) {
      sum(network(Tensor::empty(batch, {.device = gpu, .layout = Layout::channels_last})))
          .backward();
    }
    const std::vector<stand_in::ExecutedPlan> plans = stand_in::executed_plans();
    EXPECT_GT(plans.size(), 150U);
    for (const stand_in::ExecutedPlan& plan : plans) {
      EXPECT_EQ(plan.architecture, architectures[GetParam()]);
      EXPECT_FALSE(plan.nondeterministic || plan.runtime_compilation ||
                   plan.reduced_precision_reduction || plan.down_converts_inputs);
      EXPECT_EQ(plan.tensor_core, tf32 || dtype != DType::float32)
          << "pass " << static_cast<int>(plan.pass) << " with the weight "
          << ::testing::PrintToString(plan.weight_shape);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(For, Plans, ::testing::Range(0, int{architectures.size()}),
                         [](const auto& test) {
                           return std::to_string(architectures[test.param]);
                         });

/// Of the engine that is chosen for a convolution, on a GPU that no other test has given a cache.
int64_t workspace_within(int64_t memory_mb, int unused_gpu) {
  const stand_in::ScopedSettings scope([&](stand_in::Settings& settings) {
    settings.gpus = unused_gpu + 1;
    settings.architectures = {750};
    settings.memory_mb = memory_mb;
    settings.skip_arithmetic = settings.skip_kernels = true;
  });
  const TensorOptions options{DType::float32, Device::cuda(unused_gpu), Layout::channels_last};
  stand_in::reset_counters();
  conv2d(Tensor::empty({64, 3, 224, 224}, options), Tensor::empty({64, 3, 7, 7}, options), {},
         {.stride = 2, .padding = 3});
  return stand_in::executed_plans().back().workspace_bytes;
}

TEST(PlanChoice, AnEngineWhoseWorkspaceDoesNotFitGivesWayToTheNext) {
  const int64_t first_choice = workspace_within(8192, 8);
  ASSERT_GT(first_choice, 100 << 20);
  // The input takes 37 MiB, and the result and the trial's result 196 each.
  ::testing::internal::CaptureStderr();
  EXPECT_LT(workspace_within(640, 9), first_choice);
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), ::testing::HasSubstr("bits may differ"));
}

}  // namespace
}  // namespace lockstep::testing
