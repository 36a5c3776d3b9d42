#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include "apps/workspace.h"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

nlohmann::json config_after(Workspace& workspace, const std::string& flags) {
  return workspace.train(1, "--max-steps 0 --no-validate " + flags).summary()["config"];
}

TEST(Flags, AliasesAndUnderscoresMeanTheSame) {
  Workspace workspace;
  const auto config = config_after(
      workspace, "--learning_rate=0.25 --wd 1e-3 --epoch 010 --num_workers 2 --drop_last -b8");
  EXPECT_EQ(config["lr"], 0.25);
  EXPECT_EQ(config["weight_decay"], 1e-3);
  EXPECT_EQ(config["epochs"], 10);
  EXPECT_EQ(config["workers"], 2);
  EXPECT_EQ(config["drop_last"], true);
  EXPECT_EQ(config["batch_size"], 8);
  EXPECT_EQ(config["momentum"], 0.9);
}

TEST(Flags, HelpShowsTheDefaults) {
  const Finished help = run(Workspace().command("--help", "train_cifar"));
  EXPECT_EQ(help.status, 0);
  EXPECT_THAT(help.out, AllOf(HasSubstr("--world-size"), HasSubstr("[resnet18]")));
}

TEST(Flags, BadOnesAreRefusedByName) {
  const Workspace workspace;
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"--frobnicate", "--frobnicate"},
      {"--lr fast", "--lr: expected a number"},
      {"--nesterov=maybe", "--nesterov: expected true or false"},
      {"--save-dir --overwrite", "got the flag --overwrite"},
      {"--lr nan", "--lr: expected a number"},
      {"--epochs 1.5", "--epochs: expected a whole number"},
      {"-b 0", "--batch-size: expected a whole number from 1"},
      {"--arch vgg", "expected one of airbench94, lenet, resnet18"},
      {"--dataset cifar10", "expected one of mnist, fashion-mnist"},
      {"-b 4 --global-batch-size 8", "not both"},
      {"-b 500 --drop-last", "nothing to train on"},
      {"--optimizer adam --momentum 0.5", "--momentum belongs to sgd"},
      {"--evaluate --no-validate", "--evaluate"},
      {"--device cuda", "--device cuda"},
      {"--precision fp16", "--precision fp16"},
      {"--dist-backend nccl", "nccl"},
      {"--world-size 2", "has no rank"},
      {"--rank 2 --world-size 2", "no rank 2"},
      {"--data elsewhere", "named twice"},
      {"--init-from missing.safetensors", "missing.safetensors"},
  };
  for (const auto& [flags, cause] : cases) EXPECT_THAT(workspace.refusal(flags), HasSubstr(cause));
  EXPECT_THAT(workspace.refusal("", {{"RANK", "first"}}), HasSubstr("RANK"));
  EXPECT_FALSE(std::filesystem::exists(workspace / "run"));
}

TEST(Flags, WeightsOfAnotherModelAreRefusedWithTheirTensors) {
  Workspace workspace;
  const auto file = workspace.train(1, "--max-steps 0").folder / "model.safetensors";
  EXPECT_THAT(workspace.refusal("-a resnet20 --init-from " + file.string()),
              AllOf(HasSubstr(file.string()), HasSubstr("conv1.weight is [6, 1, 5, 5]")));
}

TEST(ConfigFile, YieldsToFlagsAndBeatsTheEnvironment) {
  Workspace workspace;
  write_file(workspace / "c.toml",
             "lr = 0.5\nweight_decay = 1e-4  # small\nnesterov = true\nglobal-batch-size = 6\n"
             "rank = 0\nworld_size = 1\n");
  const Finished finished = run(
      workspace.command("--max-steps 0 --lr 0.25 -b 5 --config " + (workspace / "c.toml").string()),
      {{"RANK", "3"}, {"WORLD_SIZE", "4"}});
  ASSERT_EQ(finished.status, 0) << finished.err;
  const auto config = Results{workspace / "run", ""}.summary()["config"];
  EXPECT_EQ(config["lr"], 0.25);
  EXPECT_EQ(config["batch_size"], 5);
  EXPECT_EQ(config["weight_decay"], 1e-4);
  EXPECT_EQ(config["nesterov"], true);
}

TEST(ConfigFile, ItsSwitchesAndItsOptimizerCanBeOverridden) {
  Workspace workspace;
  write_file(workspace / "c.toml", "momentum = 0.5\nnesterov = true\n");
  const std::string file = " --config " + (workspace / "c.toml").string();
  EXPECT_EQ(config_after(workspace, "--nesterov=false" + file)["nesterov"], false);
  EXPECT_EQ(config_after(workspace, "--optimizer adam" + file)["lr"], 1e-3);
}

TEST(ConfigFile, IsReadAsWindowsSavesIt) {
  Workspace workspace;
  const std::string text = "arch = \"lenet\"\r\nepochs = 7\r\n";
  std::string utf16 = "\xff\xfe";
  for (const char letter : text) utf16 += {letter, '\0'};
  for (const std::string& bytes : {"\xef\xbb\xbf" + text, utf16}) {
    write_file(workspace / "c.toml", bytes);
    EXPECT_EQ(config_after(workspace, "--config " + (workspace / "c.toml").string())["epochs"], 7);
  }
}

TEST(ConfigFile, MistakesAreNamedWithTheirLine) {
  const Workspace workspace;
  const auto refusal_of = [&](const std::string& text) {
    write_file(workspace / "c.toml", text);
    return workspace.refusal("--config " + (workspace / "c.toml").string());
  };
  EXPECT_THAT(refusal_of("\nepocs = 1"),
              HasSubstr("c.toml, line 2: there is no setting \"epocs\""));
  EXPECT_THAT(refusal_of("epochs = -1"), HasSubstr("line 1: epochs: expected a whole number"));
  EXPECT_THAT(refusal_of("arch = lenet"), HasSubstr("line 1: not valid TOML"));
  EXPECT_THAT(refusal_of("wd = 1\nweight_decay = 2"), HasSubstr("the same setting"));
  EXPECT_THAT(refusal_of("[train]\nlr = 1"), HasSubstr("without sections"));
  EXPECT_THAT(refusal_of(std::string(2 << 20, ' ')), HasSubstr("too large"));
  EXPECT_THAT(workspace.refusal("--config nowhere.toml"), HasSubstr("cannot read"));
}

}  // namespace
}  // namespace lockstep::testing
