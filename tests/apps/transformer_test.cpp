#include <gmock/gmock.h>

#include "lockstep/tensor/safetensors.h"

#include "apps/job.h"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

Shape shape_in(const Results& run, const std::string& name) {
  return load_safetensors(run.folder / "model.safetensors").tensors.at(name).shape();
}

TEST(VitTiny, HasTheSameBitsOnOneRankAndOnTwo) {
  Workspace workspace(1, 1);
  // Three pictures have enough tokens for Strassen's algorithm.
  const std::string flags = "-a vit_tiny -b 3 --virtual-ranks 2 --max-steps 1 --no-validate ";
  const Results one = workspace.train(1, flags + "--threads 3", "train_cifar");
  EXPECT_TRUE(one.model() == workspace.train(2, flags, "train_cifar").model());
  EXPECT_EQ(shape_in(one, "pos_embed"), (Shape{1, 65, 192}));
  EXPECT_EQ(shape_in(one, "patch_embed.proj.weight"), (Shape{192, 3, 4, 4}));
}

TEST(VitTiny, FitsItsPositionsToTheLastSizeOrToItsWeights) {
  Workspace workspace(1, 1);
  const auto add_class = [&](char name) {
    for (const char* split : {"data/train", "data/val"}) {
      write_file(workspace / split / std::string(1, name) / "0.ppm",
                 "P6 8 8 255\n" + std::string(192, name));
    }
  };
  add_class('a');
  add_class('z');
  const std::string flags = "-a vit_tiny -b 2 --lr 0.001 ";
  const Results first =
      workspace.train(1, flags + "--image-size 16:0,40:1 --epochs 2", "train_imagenet");
  EXPECT_EQ(shape_in(first, "pos_embed"), (Shape{1, 5, 192}));

  add_class('m');
  const std::string weights = first.folder / "model.safetensors";
  const Results second = workspace.train(
      1, flags + "--image-size 48 --epochs 1 --init-from " + weights, "train_imagenet");
  EXPECT_THAT(second.out, HasSubstr("head is a fresh head"));
  EXPECT_EQ(shape_in(second, "pos_embed"), (Shape{1, 5, 192}));

  const Finished guess = run({workspace.command("", "lockstep").front(), "predict", second.folder,
                              workspace / "data/val/m/0.ppm"});
  EXPECT_EQ(guess.status, 0) << guess.err;
  EXPECT_THAT(guess.out, HasSubstr("%  m"));
}

TEST(VitTiny, IsTimedWithARowForEachToken) {
  const Finished bench =
      run({Workspace(1, 1).command("", "lockstep").front(), "bench", "ops", "--arch", "vit_tiny",
           "-b", "1", "--seconds", "0", "--filter", "192-576"});
  EXPECT_THAT(bench.out, HasSubstr("matmul 192-576 x65 b1 forward")) << bench.err;
}

}  // namespace
}  // namespace lockstep::testing
