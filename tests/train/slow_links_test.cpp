#include <set>

#include <gmock/gmock.h>

#include "lockstep/nn/layers.h"
#include "lockstep/tensor/safetensors.h"

#include "train/toy_task.h"

namespace lockstep::testing {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;

/// With a matrix that PowerSGD shrinks, and the head in a group of its own.
void widen(train::Task& task, int /*rank*/, std::atomic<int>& /*interrupt*/) {
  task.model = [](Rng& rng) {
    nn::Sequential model;
    model.append("in", nn::Linear({.in = 4, .out = 18}, rng));
    model.append("hidden", nn::Linear({.in = 18, .out = 20}, rng));
    model.append("head", nn::Linear({.in = 20, .out = 1}, rng));
    return model;
  };
  task.parameter_groups = [](nn::Module& model) {
    return std::vector<nn::ParameterGroup>{{{model.parameters().back()}, 0.5}};
  };
}

class SlowLinkFlags : public ::testing::Test {
 protected:
  FinishedRun train(int ranks, const std::string& flags) {
    FinishedRun run = run_toy(folder / std::to_string(++runs), ranks,
                              "--virtual-ranks 3 --epochs 2 --clip-grad-norm 1 " + flags, widen);
    EXPECT_EQ(run.error, "") << flags;
    return run;
  }

  static std::string tensors_in_checkpoint(const FinishedRun& run) {
    return encode_safetensors({load_safetensors(run.folder / "checkpoint.safetensors").tensors});
  }

  TempFolder folder;
  int runs = 0;
};

TEST_F(SlowLinkFlags, GiveOneCheckpointOnAnyRanksShardedOrNotAcrossResumes) {
  std::set<std::string> weights;
  for (const std::string compress : {"--compress none", "--compress bf16", "--compress powersgd"}) {
    SCOPED_TRACE(compress);
    const FinishedRun unbroken = train(1, compress);
    weights.insert(unbroken.bytes("model.safetensors"));
    const auto go_on = [&](const FinishedRun& from, int ranks, const char* flags) {
      return train(ranks, compress + flags + " --resume " + from.folder.string());
    };
    FinishedRun run = train(3, compress + " --shard-optimizer --max-steps 2");
    run = go_on(run, 2, " --sync naive --max-steps 3");
    run = go_on(run, 2, " --shard-optimizer --bucket-mb 0.0005");
    EXPECT_TRUE(tensors_in_checkpoint(run) == tensors_in_checkpoint(unbroken));
  }
  EXPECT_EQ(weights.size(), 3);
}

TEST_F(SlowLinkFlags, AreInTheCommandThatRepeatsARunIfTheyDecideItsResult) {
  const FinishedRun run = train(1, "--compress powersgd --powersgd-rank 2 --shard-optimizer");
  const std::string command = run.json("details.json")["command"];
  EXPECT_THAT(command, EndsWith("--compress powersgd --powersgd-rank 2"));
  EXPECT_THAT(command, ::testing::Not(HasSubstr("shard")));
  EXPECT_EQ(load_safetensors(run.folder / "checkpoint.safetensors")
                .tensors.at("comm_hook.hidden.weight.q")
                .shape(),
            (Shape{2, 18}));
}

TEST_F(SlowLinkFlags, AreRefusedWhereTheyCannotWork) {
  const auto error_of = [&](const std::string& flags, const TaskChange& change = {}) {
    return run_toy(folder / "run", 1, flags, change).error;
  };
  EXPECT_EQ(error_of("--powersgd-rank 2"), "--powersgd-rank needs --compress powersgd");
  const auto own_hook = [](train::Task& task, int, std::atomic<int>&) {
    task.comm_hook = std::make_shared<dist::AllReduceHook>();
  };
  EXPECT_THAT(error_of("--compress bf16", own_hook),
              HasSubstr("--compress bf16 cannot go with the communication hook that toy has"));
  EXPECT_EQ(error_of("--compress powersgd --max-steps 1"), "");
  EXPECT_THAT(error_of("--resume auto"), HasSubstr("--compress was powersgd, but is now none"));
  EXPECT_THAT(error_of("--resume auto --compress powersgd --powersgd-rank 1"),
              HasSubstr("--powersgd-rank was 4, but is now 1"));

  const auto on_rank_one = [](train::Task& task, int rank, std::atomic<int>&) {
    task.defaults.extra["shard-optimizer"] = rank == 1;
  };
  EXPECT_THAT(run_toy(folder / "two", 2, "", on_rank_one).error, HasSubstr("--shard-optimizer"));
}

TEST_F(SlowLinkFlags, LetTheCommandLineTurnOffPowerSgdWithItsRank) {
  write_file(folder / "c.toml", "compress = \"powersgd\"\npowersgd_rank = 2\n");
  const FinishedRun run =
      train(1, "--max-steps 1 --compress bf16 --config " + (folder / "c.toml").string());
  EXPECT_EQ(run.json("summary.json")["config"]["compress"], "bf16");
}

}  // namespace
}  // namespace lockstep::testing
