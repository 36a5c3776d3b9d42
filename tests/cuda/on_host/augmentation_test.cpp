#include "lockstep/data/augmentation.h"

#include <gmock/gmock.h>

#include "lockstep/internal/graph.h"

#include "apps/workspace.h"
#include "cuda/portable/helpers.h"

namespace lockstep::testing {
namespace {

TEST(AugmentationOnGpu, EachReplayErasesAndMixesAsTheCpuDoesInItsStep) {
  const auto augment = [](const Tensor& images, int64_t step) {
    Rng rng = internal::fork_for_step(Rng(1), step).fork(2);
    const Tensor erased = data::random_erasing(images, rng);
    return data::mix_batch(erased, images.select(1, 0), rng, {0.8, 1});
  };
  Rng rng;
  const Tensor images = randn({3, 2, 7, 9}, rng, {.layout = Layout::channels_last});
  const Tensor on_gpu = images.to(gpu);
  Tensor mixed = Tensor::empty_like(on_gpu);
  Tensor lambda = Tensor::empty({}, {.device = gpu});
  const auto graph = internal::make_graph(gpu);
  graph->capture([&] {
    const data::MixedBatch batch = augment(on_gpu, 0);
    mixed.copy_from(batch.images);
    lambda.copy_from(batch.lambda);
  });
  for (int64_t step = 0; step < 8; ++step) {
    graph->replay(step);
    const data::MixedBatch expected = augment(images, step);
    EXPECT_EQ(mixed.to_vector(), expected.images.to_vector()) << step;
    EXPECT_EQ(lambda.item(), expected.lambda.item()) << step;
  }
}

TEST(AugmentationOnGpu, AClassifierIsReplayedWithTheBitsOfEagerSteps) {
  Workspace workspace(25, 0);  // Six full steps, and a batch of one.
  const std::string program = STAND_IN_APPS "/train_mnist";
  const std::string flags =
      "--auto-augment ta_wide --random-erase 0.5 --mixup-alpha 0.8 --cutmix-alpha 1 -b 2 "
      "--accumulate 2 --precision bf16 --label-smoothing 0.1 --epochs 1 --no-validate";
  const Finished finished = run(workspace.command(flags, program), {{"STAND_IN_REPORT", "1"}});
  EXPECT_THAT(finished.err, ::testing::HasSubstr("graph_launches=4 "));
  EXPECT_THAT(finished.err, ::testing::Not(::testing::HasSubstr("warning")));
  EXPECT_TRUE(Results{workspace / "run"}.model() ==
              workspace.train(1, flags + " --no-cuda-graph", program).model());
}

}  // namespace
}  // namespace lockstep::testing
