#include <gtest/gtest.h>

#include "lockstep/autograd/autocast.h"
#include "lockstep/autograd/ops.h"
#include "lockstep/dist/ddp.h"
#include "lockstep/nn/optimizers.h"

#include "cuda/portable/helpers.h"
#include "dist/ranks.h"
#include "stand_in/control.h"

namespace lockstep::testing {
namespace {

int64_t kernels_in(const std::function<void()>& work) {
  const int64_t before = stand_in::counters().kernel_launches;
  work();
  return stand_in::counters().kernel_launches - before;
}

TEST(BatchedLaunches, BatchNormTakesTwoEachWayAndAddsTheGradientsOfItsResult) {
  nn::BatchNorm2d layer({.channels = 8, .relu = true});
  layer.to(gpu);
  const Tensor images = Tensor::ones({9, 8, 16, 16}, {DType::bfloat16, gpu, Layout::channels_last});
  Variable result;
  EXPECT_EQ(kernels_in([&] { result = layer.forward_with_residual(images, images); }), 2);
  const Variable used_twice = result + result;
  // One more writes the gradients of the weight and the bias.
  EXPECT_EQ(kernels_in([&] { used_twice.backward({.gradient = images}); }), 2 + 1);
}

TEST(BatchedLaunches, OneCastsAllWeightsOneFillsABucketAndThreeClip) {
  const auto train = [](dist::ProcessGroup& group) {
    Rng rng;
    nn::Sequential network;
    for (int i = 0; i < 6; ++i) network.append(nn::Linear({.in = 8, .out = 8, .bias = false}, rng));
    network.to(gpu);
    constexpr double two_weights_mb = 2.0 * 8 * 8 * sizeof(float) / (1 << 20);
    dist::DistributedDataParallel ddp(network, group, {.bucket_mb = two_weights_mb});
    ASSERT_EQ(ddp.buckets().size(), 3);

    const Tensor batch = Tensor::ones({2, 8}, {DType::float16, gpu});
    Variable result;
    const auto forward = [&] {
      const Autocast autocast(DType::float16, network.parameters());
      result = ddp(batch);
    };
    const auto backward = [&] { result.backward({.gradient = batch}); };
    EXPECT_EQ(kernels_in(forward), 1);
    {
      const auto local_only = ddp.no_sync();
      EXPECT_EQ(kernels_in(backward), 1);
    }
    forward();
    EXPECT_EQ(kernels_in(backward), 3);
    EXPECT_EQ(kernels_in([&] { nn::clip_grad_norm(network.parameters(), 1); }), 3);
  };
  on_ranks(1, train, {.device = dist::DeviceChoice::cuda});
}

}  // namespace
}  // namespace lockstep::testing
