#include <gmock/gmock.h>

#include "lockstep/nn/vit.h"

#include "cuda/portable/graph_task.h"
#include "cuda/portable/helpers.h"

namespace lockstep::testing {
namespace {

/// It resamples its positions for the graph task's pictures, which have 8 x 8 pixels.
nn::Sequential toy_vit(double drop_path_rate) {
  Rng rng(1);
  return nn::vit(
      {.features = 8, .depth = 2, .heads = 1},
      {.classes = 5, .image_size = 12, .patch_size = 4, .drop_path_rate = drop_path_rate}, rng);
}

TEST(VitOnGpu, HasTheGradientsOfTheCpu) {
  const auto gradients_on = [](Device device) {
    nn::Sequential model = toy_vit(0);
    model.to(device);
    Rng rng(2);
    sum(pow(model(randn({2, 3, 8, 8}, rng).to(device)), 2)).backward();
    StateDict grads;
    for (const auto& [name, parameter] : model.named_parameters()) grads[name] = parameter.grad();
    return grads;
  };
  EXPECT_TRUE(is_near(gradients_on(gpu), gradients_on(Device::cpu()), 1e-4));
}

TEST(VitOnGpu, IsReplayedAsAGraphWithTheBitsOfEagerSteps) {
  const FinishedRun run = GraphRuns().expect_eager_bits(
      1, "--max-steps 6 --optimizer adamw --precision bf16",
      [](train::Task& task, int, std::atomic<int>&) { task.model = [] { return toy_vit(0.5); }; });
  EXPECT_THAT(run.out, ::testing::HasSubstr("replayed as a CUDA graph"));
}

}  // namespace
}  // namespace lockstep::testing
