#include <map>
#include <set>

#include <gmock/gmock.h>

#include "lockstep/autograd/ops.h"
#include "lockstep/data/cifar.h"
#include "lockstep/tensor/image_ops.h"
#include "lockstep/tensor/indexing.h"
#include "lockstep/train/trainer.h"

#include "apps/workspace.h"
#include "dist/ranks.h"
#include "vision/classification.h"

namespace lockstep::testing {
namespace {

StateDict airbench_weights(const Results& run) {
  return load_safetensors(run.folder / "model.safetensors").tensors;
}

double largest_in(const Tensor& x) {
  return max(abs(x)).item();
}

Tensor normalized_pictures(const Workspace& workspace, const std::vector<float>& deviations) {
  const Tensor pictures = data::Cifar10(workspace / "data", data::Split::train).images();
  return (pictures / 255 - Tensor::from<float>({0.4914, 0.4822, 0.4465}, {3, 1, 1})) /
         Tensor::from(deviations, {3, 1, 1});
}

TEST(Airbench, StartsWithWhiteningIdentitiesAndAHeadOfUnitDeviation) {
  Workspace workspace;
  const Results run =
      workspace.train(1, "--recipe airbench94 --max-steps 0 --no-validate", "train_cifar");
  const StateDict weights = airbench_weights(run);

  // With moments M and filters F, F (M + 5e-4) F' is the identity, and F F' is diagonal.
  const Tensor whitening = weights.at("whiten.weight").slice(0, 0, 12);
  EXPECT_EQ(largest_in(whitening + weights.at("whiten.weight").slice(0, 12, 24)), 0);
  const Tensor pictures = normalized_pictures(workspace, {0.2470, 0.2435, 0.2616});
  const Tensor outputs = conv2d(pictures, whitening).transpose(0, 1).flatten(1);
  const Tensor overlaps = matmul(whitening.flatten(1), whitening.flatten(1).transpose(0, 1));
  const Tensor moments = matmul(outputs, outputs.transpose(0, 1)) / outputs.size(1);
  const Tensor identity = equal(Tensor::arange(12), Tensor::arange(12).unsqueeze(1));
  EXPECT_LT(largest_in(moments + 5e-4 * overlaps - identity), 1e-3);
  EXPECT_LT(largest_in(overlaps * (1 - identity)), 1e-5 * largest_in(overlaps));

  Rng rng(1);
  const Tensor maps = randn({1, 64, 3, 3}, rng);
  const Tensor widened = conv2d(maps, weights.at("group2.conv1.weight"), {}, {.padding = 1});
  EXPECT_LT(largest_in(widened.slice(1, 0, 64) - maps), 1e-4);
  EXPECT_GT(largest_in(widened.slice(1, 64, 256)), 0.1);
  EXPECT_NEAR(mean(pow(weights.at("head.weight"), 2)).item(), 1, 5e-3);

  EXPECT_THAT(run.details()["local_settings"], ::testing::Contains("tta"));
  const nlohmann::json config = run.summary()["config"];
  for (const auto& [name, value] : std::map<std::string, nlohmann::json>{{"epochs", 8},
                                                                         {"batch_size", 2000},
                                                                         {"lr", 0.24},
                                                                         {"momentum", 0.6},
                                                                         {"lr_schedule", "linear"},
                                                                         {"label_smoothing", 0.2}})
    EXPECT_EQ(config[name], value) << name;
}

TEST(Airbench, ResumesOnFewerRanksWithItsFrozenPartsUntouched) {
  Workspace workspace;
  const std::string flags =
      "--recipe airbench94 --global-batch-size 4 --epochs 1 --virtual-ranks 2 ";
  const Results half = workspace.train(2, flags + "--max-steps 2 --shard-optimizer", "train_cifar");
  const Results resumed =
      workspace.train(1, flags + "--resume " + half.checkpoint(), "train_cifar");
  EXPECT_EQ(resumed.summary()["validation_tta"]["samples"], 10);

  // The whitening bias's rate is 0 from 3/8 of the way on.
  const StateDict end = airbench_weights(resumed);
  for (const auto& [name, earlier] : airbench_weights(half)) {
    const bool is_fixed =
        name.starts_with("whiten.") || (name.ends_with(".weight") && earlier.ndim() == 1);
    EXPECT_EQ(largest_in(end.at(name) - earlier) == 0, is_fixed) << name;
  }

  const Finished again =
      run({workspace.command("", "lockstep").front(), "reproduce", resumed.folder});
  EXPECT_EQ(again.status, 0) << again.out << again.err;
}

TEST(Airbench, TakesDecaysInItsOwnTermsAndWarmsAllRatesUp) {
  Workspace workspace;
  const auto whitening_bias = [&](const std::string& flags) {
    const std::string all = "--recipe airbench94 -b 2 --no-validate " + flags;
    return airbench_weights(workspace.train(1, all, "train_cifar")).at("whiten.bias");
  };
  const Tensor start = whitening_bias("--max-steps 0");
  const Tensor update = whitening_bias("--max-steps 1") - start;
  const Tensor halved =
      whitening_bias("--max-steps 1 --warmup-epochs 0.2 --bias-weight-decay 0.0754717") - start;
  EXPECT_LT(largest_in(2 * halved - update), 1e-3 * largest_in(update));
}

TEST(Airbench, WhitensGreyPicturesToo) {
  Workspace workspace;
  const Tensor filters =
      airbench_weights(workspace.train(1, "-a airbench94 --max-steps 0 --no-validate"))
          .at("whiten.weight");
  EXPECT_EQ(filters.slice(0, 0, 4).to_vector(), (-filters.slice(0, 4, 8)).to_vector());
}

/// Whether `view` is the picture, or its mirror image, shifted by up to 2 with reflected edges.
bool is_shift_of(const Tensor& view, const Tensor& picture, std::set<int>& shifts) {
  const Tensor padded = pad(picture, {2, 2, 2, 2}, {PadMode::reflect});
  for (int shift = 0; shift < 25; ++shift) {
    const Tensor part =
        padded.slice(1, shift / 5, shift / 5 + 32).slice(2, shift % 5, shift % 5 + 32);
    if (largest_in(part - view) > 1e-5) continue;
    shifts.insert(shift);
    return true;
  }
  return false;
}

TEST(Airbench, ShiftsEachPictureAndMirrorsItInEveryOtherEpoch) {
  const Workspace workspace;
  const Tensor pictures = normalized_pictures(workspace, {0.2023, 0.1994, 0.2010});  // LeNet's.
  std::map<int64_t, std::string> mirrored;
  std::set<int> shifts;
  train::Task task = vision::classification("cifar10", "resnet18");
  task.name = "views";
  task.loss = [&](nn::Module& model, const data::Batch& batch) {
    for (int64_t i = 0; i < batch.size(); ++i) {
      const Tensor view = batch.images.select(0, i);
      const Tensor picture = pictures.select(0, batch.indices[i]);
      if (is_shift_of(view, picture, shifts)) mirrored[batch.indices[i]] += 'n';
      if (is_shift_of(view, flip(picture, {2}), shifts)) mirrored[batch.indices[i]] += 'y';
    }
    return mean(model(batch.images), {1});
  };
  const std::vector<std::string> flags = {
      workspace / "data", "--recipe=airbench94", "--arch=lenet",
      "--epochs=3",       "--device=cpu",        "--no-validate",
      "--lr=0",           "--save-dir",          workspace / "run"};
  on_ranks(1, [&](dist::ProcessGroup& group) {
    train::Trainer(task, train::parse_options(task, flags).value_or(train::Options()), group).run();
  });
  std::set<std::string> patterns;
  for (const auto& [index, pattern] : mirrored) patterns.insert(pattern);
  EXPECT_THAT(patterns, ::testing::ElementsAre("nyn", "yny"));
  EXPECT_GT(shifts.size(), 18);
}

TEST(AllTheRecipes, StoppedOnThreeRanksAndResumedOnTwoEndOnTheBitsOfOne) {
  Workspace workspace;
  const std::string flags =
      "-a lenet -b 2 --epochs 2 --virtual-ranks 3 --mixup-alpha 0.2 --cutmix-alpha 1 "
      "--random-erase 0.5 --auto-augment ta_wide "
      "--model-ema --model-ema-decay 0.7 --optimizer muon --bias-weight-decay 0 --milestones 1 "
      "--tta ";
  const Results unbroken = workspace.train(1, flags, "train_cifar");
  for (const char* sharding : {"", "--shard-optimizer "}) {
    const Results first = workspace.train(3, flags + sharding + "--max-steps 3", "train_cifar");
    const Results rest =
        workspace.train(2, flags + sharding + "--resume " + first.checkpoint(), "train_cifar");
    for (const char* key : {"weights_sha256", "validation", "validation_tta"})
      EXPECT_EQ(rest.summary().at(key), unbroken.summary().at(key)) << key;
  }
}

}  // namespace
}  // namespace lockstep::testing
