#include "lockstep/dist/compression.h"

#include <gtest/gtest.h>

#include "cuda/portable/graph_task.h"
#include "cuda/portable/helpers.h"
#include "dist/given_gradients.h"
#include "dist/ranks.h"

namespace lockstep::testing {
namespace {

TEST(PowerSgdOnGpu, AgreesWithTheCpuAndRecoversFromZeros) {
  const auto last_step_on = [](dist::DeviceChoice device) {
    StateDict results;
    const auto run = [&](dist::ProcessGroup& group) {
      GivenGradients model({{"bias", {5}}, {"conv", {17, 3, 3, 3}}, {"wide", {11, 301}}},
                           group.device());
      dist::DistributedDataParallel ddp(model, group, {.virtual_ranks = 2});
      const auto hook = std::make_shared<dist::PowerSgdHook>(ddp, dist::PowerSgdOptions{.rank = 5});
      ddp.register_comm_hook(hook);
      model.backward(ddp, [](const nn::NamedVariable& named, int /*virtual_rank*/) {
        return Tensor::zeros(named.variable.shape());
      });
      for (int step = 0; step < 2; ++step) results = model.backward(ddp, noise_of_step(step));
      results.merge(hook->state_dict());
    };
    on_ranks(1, run, {.device = device});
    return results;
  };
  const StateDict expected = last_step_on(dist::DeviceChoice::cpu);
  EXPECT_EQ(expected.size(), 3 + 2 * 2);
  EXPECT_TRUE(is_near(last_step_on(dist::DeviceChoice::cuda), expected, 1e-4));
}

TEST(PowerSgdOnGpu, IsReplayedWithTheBitsOfEagerSteps) {
  const std::string flags = "--compress powersgd --powersgd-rank 2 --precision fp16 --max-steps 7";
  EXPECT_EQ(GraphRuns().expect_eager_bits(1, flags).err, "");
}

}  // namespace
}  // namespace lockstep::testing
