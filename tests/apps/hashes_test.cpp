// The weights of a few short runs, which every processor, compiler and C library must give.
//
// If a change must alter them, raise arithmetic_version(), so that resumed and reproduced runs say
// why their bits differ. Then pin the new version and hashes here.

#include <gtest/gtest.h>

#include "lockstep/tensor/cpu.h"
#include "lockstep/tensor/version.h"

#include "apps/workspace.h"

namespace lockstep::testing {
namespace {

constexpr int pinned_arithmetic = 1;

void expect_hash(const std::string& app, const std::string& flags, const std::string& expected) {
  ASSERT_EQ(arithmetic_version(), pinned_arithmetic);
  Workspace workspace;
  for (int threads = 1; const std::string& name : cpu::supported_instruction_sets()) {
    workspace.environment["LOCKSTEP_CPU_ISA"] = name;
    const std::string all =
        flags + " --device cpu --no-validate --threads " + std::to_string(threads++);
    const nlohmann::json summary = workspace.train(1, all, app).summary();
    EXPECT_EQ(summary["environment"]["instruction_set"], name);
    EXPECT_EQ(summary["weights_sha256"], expected) << name;
  }
}

TEST(PinnedHash, LenetWithAdamAndACosineSchedule) {
  expect_hash(
      "train_mnist",
      "-b 16 --epochs 2 --optimizer adam --lr 0.003 --lr-schedule cosine --warmup-epochs 0.5",
      "67d57e00cdf67ce20d511dc960544769c9f12c2afb180ea80ec7f67ed53b7947");
}

TEST(PinnedHash, Resnet20WithAugmentationOnVirtualRanks) {
  expect_hash("train_cifar",
              "-a resnet20 -b 2 --virtual-ranks 3 --max-steps 2 --nesterov --label-smoothing 0.1 "
              "--clip-grad-norm 1",
              "06365e2488a48467f72d744c45c12f14d9fc965f3e5e5310a930e64640989c3b");
}

TEST(PinnedHash, Resnet18) {
  expect_hash("train_cifar", "-a resnet18 -b 2 --max-steps 2 --lr 0.01",
              "a057b17e7b76bfda53e6d24f7ee3e2e7102aac0e2816d7cc21b394d3d957a879");
}

TEST(PinnedHash, Resnet50WithRandomCrops) {
  expect_hash("train_imagenet",
              "-a resnet50 --dummy --image-size 40 -b 2 --max-steps 2 --lr 0.0001",
              "a9994d9d1c890a588002a1e0983c9bfb7131435dec515bca66542ffcac5a2331");
}

}  // namespace
}  // namespace lockstep::testing
