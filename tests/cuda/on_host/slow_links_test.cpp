#include <gtest/gtest.h>

#include "lockstep/tensor/safetensors.h"

#include "cuda/portable/graph_task.h"
#include "cuda/portable/helpers.h"
#include "stand_in/control.h"

namespace lockstep::testing {
namespace {

std::string checkpoint_tensors(const FinishedRun& run) {
  return encode_safetensors({load_safetensors(run.folder / "checkpoint.safetensors").tensors});
}

class SlowLinkFlagsOnGpus : public ::testing::TestWithParam<const char*> {};

TEST_P(SlowLinkFlagsOnGpus, GiveOneCheckpointEagerOrReplayedAndShardedOrNot) {
  GraphRuns runs;
  const std::string flags =
      GetParam() + std::string(" --virtual-ranks 3 --precision fp16 --clip-grad-norm 1");
  const FinishedRun eager = runs.train(1, flags + " --no-cuda-graph --max-steps 8");
  const StateDict tensors = load_safetensors(eager.folder / "checkpoint.safetensors").tensors;
  EXPECT_GT(tensors.at("scaler.skipped_steps").item(), 0);
  EXPECT_LT(tensors.at("scaler.skipped_steps").item(), 6);
  EXPECT_EQ(tensors.contains("comm_hook.0.weight.error"),
            flags.find("powersgd") != std::string::npos);

  const std::string sharded = flags + " --shard-optimizer";
  const FinishedRun first = runs.train(3, sharded + " --dist-backend gloo --max-steps 2");
  stand_in::reset_counters();
  const FinishedRun rest =
      runs.train(2, sharded + " --max-steps 8 --resume " + first.folder.string());
  EXPECT_GT(stand_in::counters().graph_launches, 0);
  EXPECT_EQ(rest.err, "");
  EXPECT_TRUE(checkpoint_tensors(rest) == checkpoint_tensors(eager));
}

TEST_P(SlowLinkFlagsOnGpus, LeaveAWarmStepWithoutAllocationsAndWaits) {
  const auto check_warm_steps = [](train::Task& task, int rank, std::atomic<int>&) {
    before_each_step(task, [rank](train::Context& run) {
      if (run.steps_done() != 2 && run.steps_done() != 4) return;
      run.group().barrier().wait();
      if (rank == 0 && run.steps_done() == 4) {
        EXPECT_GT(stand_in::counters().kernel_launches, 0);
        EXPECT_EQ(stand_in::counters().device_allocations + stand_in::counters().host_waits, 0);
      }
      if (rank == 0) stand_in::reset_counters();
      run.group().barrier().wait();
    });
  };
  GraphRuns().train(2, GetParam() + std::string(" --shard-optimizer --no-cuda-graph --max-steps 5"),
                    check_warm_steps);
}

INSTANTIATE_TEST_SUITE_P(
    , SlowLinkFlagsOnGpus,
    ::testing::Values("--compress bf16",
                      "--compress powersgd --powersgd-rank 2 --optimizer adamw"));

}  // namespace
}  // namespace lockstep::testing
