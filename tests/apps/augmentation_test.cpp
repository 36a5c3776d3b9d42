#include <set>

#include <gmock/gmock.h>

#include "apps/workspace.h"

namespace lockstep::testing {
namespace {

const std::vector<std::string> each_augmentation = {"--auto-augment ta_wide", "--random-erase 0.5",
                                                    "--mixup-alpha 0.8", "--cutmix-alpha 1"};

std::string all_augmentations() {
  std::string flags;
  for (const std::string& flag : each_augmentation) flags += flag + " ";
  return flags;
}

TEST(Augmentation, StoppedOnThreeRanksAndResumedOnTwoEndsAsOnOne) {
  // Three steps in each epoch, of which the last has a batch of one.
  Workspace workspace(39, 10);
  const std::string flags =
      all_augmentations() +
      "--virtual-ranks 3 -b 3 --accumulate 2 --epochs 2 -p 2 --label-smoothing 0.1 ";
  const Results unbroken = workspace.train(1, flags + "-j 0");
  const Results stopped = workspace.train(3, flags + "--max-steps 4");
  const Results resumed = workspace.train(2, flags + "-j 2 --resume " + stopped.checkpoint());
  EXPECT_EQ(resumed.summary()["steps"], 6);
  EXPECT_TRUE(resumed.model() == unbroken.model());
  EXPECT_EQ(resumed.summary()["train"]["loss"], unbroken.summary()["train"]["loss"]);
}

TEST(Augmentation, EachFlagChangesTheLoss) {
  Workspace workspace(16, 0);
  const auto loss_with = [&](const std::string& flags, const std::string& app = "train_mnist") {
    const Results run = workspace.train(1, "-b 4 --max-steps 1 --no-validate " + flags, app);
    return run.summary()["train"]["loss"].get<double>();
  };
  std::set<double> losses = {loss_with("")};
  for (const std::string& flag : each_augmentation)
    EXPECT_TRUE(losses.insert(loss_with(flag)).second) << flag;
  // Here it follows a crop and a flip.
  EXPECT_NE(loss_with("-a resnet20 --auto-augment ta_wide", "train_cifar"),
            loss_with("-a resnet20", "train_cifar"));
}

TEST(Augmentation, ALabelCountsAsMuchAsItsPicture) {
  // Lambda is 0 or 1, so a batch is at most reordered.
  Workspace workspace(32, 0);
  const std::string flags = "-b 4 --epochs 1 --no-validate --lr 0.05 --label-smoothing 0.1 ";
  EXPECT_LT(distance(workspace.train(1, flags), workspace.train(1, flags + "--mixup-alpha 1e-9")),
            1e-4);
}

TEST(Augmentation, LeavesValidationAlone) {
  Workspace workspace(16, 20);
  const std::string flags = "--max-steps 1 --lr 0 ";
  const Results plain = workspace.train(1, flags);
  const Results augmented = workspace.train(1, flags + all_augmentations());
  EXPECT_NE(augmented.summary()["train"]["loss"], plain.summary()["train"]["loss"]);
  EXPECT_EQ(augmented.summary()["validation"], plain.summary()["validation"]);
}

TEST(Augmentation, IsRefusedBesideNoAugmentAndInAResumeOfAPlainRun) {
  Workspace workspace(16, 0);
  const std::string resume =
      " --no-validate --resume " + workspace.train(1, "--max-steps 1 --no-validate").checkpoint();
  for (const std::string& flag : each_augmentation) {
    const std::string name = flag.substr(0, flag.find(' '));
    EXPECT_THAT(workspace.refusal(flag + " --no-augment"),
                ::testing::HasSubstr("--no-augment or " + name));
    EXPECT_THAT(workspace.refusal(flag + resume), ::testing::HasSubstr(name + " was "));
  }
}

}  // namespace
}  // namespace lockstep::testing
