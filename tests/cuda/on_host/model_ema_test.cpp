#include "lockstep/nn/model_ema.h"

#include <gmock/gmock.h>

#include "apps/workspace.h"
#include "cuda/portable/graph_task.h"
#include "cuda/portable/helpers.h"
#include "stand_in/control.h"

namespace lockstep::testing {
namespace {

TEST(ModelEmaOnGpus, IsReplayedShardedAndResumedWithTheEagerBits) {
  GraphRuns runs;
  const std::string flags = "--model-ema --model-ema-decay 0.7 --virtual-ranks 3 --precision fp16";
  const FinishedRun eager = runs.train(1, flags + " --no-cuda-graph --max-steps 15");
  EXPECT_GT(eager.json("summary.json")["train"]["skipped_steps"], 0);
  const FinishedRun first = runs.train(3, flags + " --dist-backend gloo --max-steps 2");
  stand_in::reset_counters();
  // It goes through the end of an epoch, where the average takes the weights' place for a while.
  const FinishedRun rest =
      runs.train(2, flags + " --shard-optimizer --max-steps 15 --resume " + first.folder.string());
  EXPECT_GT(stand_in::counters().graph_launches, 0);
  EXPECT_EQ(rest.err, "");
  const auto tensors_in = [](const FinishedRun& run) {
    return encode_safetensors({load_safetensors(run.folder / "checkpoint.safetensors").tensors});
  };
  EXPECT_TRUE(tensors_in(rest) == tensors_in(eager));
}

TEST(ModelEmaOnGpus, UpdatesInAFewLaunchesToTheCpusValues) {
  std::vector<StateDict> averages;
  for (const Device device : {Device::cpu(), Device::cuda(0)}) {
    const nn::Sequential model = small_network(device);
    nn::ModelEma ema(model, 0.9);
    for (auto& [name, tensor] : model.state_dict()) tensor += 1;
    stand_in::reset_counters();
    ema.update();
    EXPECT_EQ(stand_in::counters().kernel_launches, device == Device::cpu() ? 0 : 2);
    EXPECT_EQ(stand_in::counters().device_allocations + stand_in::counters().host_waits, 0);
    averages.push_back(ema.state_dict());
  }
  for (const auto& [name, tensor] : averages[0]) {
    EXPECT_THAT(averages[1].at(name).to_vector(),
                ::testing::Pointwise(::testing::FloatNear(1e-6), tensor.to_vector()));
  }
}

TEST(TtaOnGpus, ScoresAsTheCpuDoes) {
  Workspace workspace(4, 3);
  const auto loss = [&](const std::string& app) -> double {
    return workspace.train(1, "-e --tta --precision fp32", app).summary()["validation_tta"]["loss"];
  };
  EXPECT_NEAR(loss(STAND_IN_APPS "/train_mnist"), loss("train_mnist"), 1e-5);
}

}  // namespace
}  // namespace lockstep::testing
