#include <gtest/gtest.h>

#include "lockstep/tensor/safetensors.h"

#include "cuda/portable/graph_task.h"
#include "stand_in/control.h"

namespace lockstep::testing {
namespace {

void use_every_setting_of_a_group(train::Task& task, int /*rank*/,
                                  std::atomic<int>& /*interrupt*/) {
  task.parameter_groups = [](nn::Module& model) {
    return std::vector<nn::ParameterGroup>{{.parameters = {model.parameters().front()},
                                            .momentum = 0.5,
                                            .muon = nn::MuonRule::rescale_and_orthogonalize,
                                            .adjust_lr = [](double lr) { return lr * lr * 50; }}};
  };
}

TEST(MuonOnGpus, GivesOneModelEagerOrReplayedAndShardedOrNot) {
  GraphRuns runs;
  const std::string flags =
      "--optimizer muon --wd 0.01 --bias-weight-decay 0 --virtual-ranks 3 --precision fp16 "
      "--max-steps 8";
  const FinishedRun eager = runs.train(1, flags + " --no-cuda-graph", use_every_setting_of_a_group);
  const StateDict saved = load_safetensors(eager.folder / "checkpoint.safetensors").tensors;
  EXPECT_GT(saved.at("scaler.skipped_steps").item(), 0);
  EXPECT_LT(saved.at("scaler.skipped_steps").item(), 6);

  stand_in::reset_counters();
  const FinishedRun replayed =
      runs.train(2, flags + " --shard-optimizer", use_every_setting_of_a_group);
  EXPECT_GT(stand_in::counters().graph_launches, 0);
  EXPECT_EQ(replayed.err, "");
  EXPECT_TRUE(replayed.bytes("model.safetensors") == eager.bytes("model.safetensors"));
}

}  // namespace
}  // namespace lockstep::testing
