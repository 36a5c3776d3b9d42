#include "cuda/portable/graph_task.h"

#include <utility>

#include "lockstep/autograd/ops.h"
#include "lockstep/nn/loss.h"

#include "cuda/portable/helpers.h"

namespace lockstep::testing {
namespace {

train::Data augmented_noise() {
  Rng rng(3);
  return {
      .train = data::TensorDataset((rand({50, 3, 8, 8}, rng) * 256).to(DType::uint8),
                                   (rand({50}, rng) * 5).to(DType::int64)),
      .train_transform = data::compose({data::random_crop(8, 1), data::random_horizontal_flip()})};
}

Variable noisy_cross_entropy(nn::Module& model, const data::Batch& batch, Rng& rng) {
  const Tensor noise = randn(batch.images.shape(), rng, {.device = batch.images.device()});
  return nn::cross_entropy(model(batch.images + 0.1 * noise), batch.labels,
                           {.reduction = nn::Reduction::none});
}

train::Task picture_task() {
  return {.name = "pictures",
          .data = augmented_noise,
          .model = [] { return small_network(Device::cpu()); },
          .loss = noisy_cross_entropy,
          .capturable = true,
          .defaults = {.lr = 0.01,
                       .warmup_epochs = 0.5,
                       .epochs = 2,
                       .batch_size = 2,
                       .bucket_mb = 1e-3,
                       .device = "cuda"}};
}

class BeforeEachStep final : public train::Callback {
 public:
  explicit BeforeEachStep(std::function<void(train::Context&)> action)
      : action_(std::move(action)) {}
  void on_step_start(train::Context& context) override { action_(context); }

 private:
  std::function<void(train::Context&)> action_;
};

}  // namespace

FinishedRun GraphRuns::train(int ranks, const std::string& flags, const TaskChange& change) {
  const auto make_task = [&](train::Task& task, int rank, std::atomic<int>& interrupt) {
    task = picture_task();
    if (change) change(task, rank, interrupt);
  };
  const bool over_gloo = flags.find("gloo") != std::string::npos;
  FinishedRun run =
      run_toy(folder_ / std::to_string(++runs_), ranks, flags, make_task,
              {.device = dist::DeviceChoice::cuda,
               .backend = over_gloo ? std::optional(dist::Backend::gloo) : std::nullopt});
  EXPECT_EQ(run.error, "") << flags;
  return run;
}

FinishedRun GraphRuns::expect_eager_bits(int ranks, const std::string& flags,
                                         const TaskChange& change) {
  const FinishedRun eager = train(ranks, flags + " --no-cuda-graph", change);
  FinishedRun run = train(ranks, flags, change);
  EXPECT_TRUE(run.bytes("model.safetensors") == eager.bytes("model.safetensors")) << flags;
  EXPECT_EQ(run.json("summary.json").at("train").at("loss"),
            eager.json("summary.json").at("train").at("loss"))
      << flags;
  return run;
}

void before_each_step(train::Task& task, std::function<void(train::Context&)> action) {
  task.callbacks.emplace_back(std::make_shared<BeforeEachStep>(std::move(action)));
}

void change_loss(train::Task& task, std::function<Variable(const Variable&, Rng&)> change) {
  task.loss = [loss = task.loss, change = std::move(change)](nn::Module& model,
                                                             const data::Batch& batch, Rng& rng,
                                                             const train::Options& options) {
    return change(loss(model, batch, rng, options), rng);
  };
}

}  // namespace lockstep::testing
