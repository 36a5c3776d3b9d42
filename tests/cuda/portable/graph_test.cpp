#include "lockstep/internal/graph.h"

#include <gmock/gmock.h>

#include "lockstep/autograd/ops.h"
#include "lockstep/tensor/cuda.h"
#include "lockstep/tensor/ops.h"

#include "cuda/portable/graph_task.h"
#include "cuda/portable/helpers.h"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(Graph, CapturesWithoutRunningAndGivesEachReplayItsOwnArguments) {
  constexpr int64_t steps = 300;  // More than the ring of pinned memory holds.
  Tensor total = Tensor::zeros({}, {.device = gpu});
  const auto graph = internal::make_graph(gpu);
  graph->capture([&] {
    total += internal::Capture::current()->float_argument(
        [](int64_t step) { return static_cast<float>(step); });
  });
  EXPECT_EQ(total.item(), 0);
  const uint64_t version = total.version();
  for (int64_t step = 1; step <= steps; ++step) graph->replay(step);
  EXPECT_EQ(total.item(), steps * (steps + 1) / 2);
  EXPECT_GT(total.version(), version);
}

TEST(Graph, KeepsItsBuffersFromOtherTensors) {
  Tensor source = Tensor::full({1000}, 3, {.device = gpu});
  Tensor result = Tensor::zeros_like(source);
  const size_t used_before = memory_stats(gpu).used_bytes;
  auto graph = internal::make_graph(gpu);
  graph->capture([&] { result.copy_from(source * 2 + 1); });
  source = {};

  std::vector<Tensor> others;
  others.reserve(8);
  for (int i = 0; i < 8; ++i) others.push_back(Tensor::full({1000}, 5, {.device = gpu}));
  graph->replay(0);
  EXPECT_THAT(result.to_vector(), Each(7));
  for (const Tensor& other : others) EXPECT_THAT(other.to_vector(), Each(5));

  others.clear();
  graph.reset();
  EXPECT_LT(memory_stats(gpu).used_bytes, used_before);
}

TEST(Graph, LendsItsMemoryToEagerWork) {
  const Tensor large = Tensor::ones({1 << 10}, {.device = gpu});
  const auto graph = internal::make_graph(gpu);
  graph->capture([&] { sum(large * 2); });
  const size_t used = memory_stats(gpu).used_bytes;
  Tensor kept;
  EXPECT_TRUE(graph->lend_memory_to([&] { sum(large * 2); }));
  EXPECT_FALSE(graph->lend_memory_to([&] { kept = large * 2; }));
  EXPECT_EQ(memory_stats(gpu).used_bytes, used);
}

TEST(Graph, GivesBackItsMemoryThoughATensorInItLivesOn) {
  const size_t used = memory_stats(gpu).used_bytes;
  auto graph = internal::make_graph(gpu);
  graph->capture([] { Tensor::empty({64 << 20}, {DType::uint8, gpu}).slice(0, 0, 1).fill(0); });
  Tensor kept;
  EXPECT_FALSE(graph->lend_memory_to([&] {
    const Tensor large = Tensor::empty({64 << 20}, {DType::uint8, gpu});
    kept = Tensor::ones({1}, {.device = gpu});
  }));
  graph.reset();
  EXPECT_LE(memory_stats(gpu).used_bytes, used + (16 << 20));
  EXPECT_EQ(kept.item(), 1);
}

TEST(GraphTraining, HasTheBitsOfEagerStepsInEachPrecision) {
  GraphRuns runs;
  for (const std::string precision : {"fp32", "bf16", "fp16"}) {
    if (precision == "bf16" && !cuda::device_info().has_bfloat16_and_tf32()) continue;
    const FinishedRun run = runs.expect_eager_bits(1, "-b 6 --precision " + precision);
    EXPECT_EQ(run.err, "") << precision;
    EXPECT_THAT(run.out, AllOf(HasSubstr("replayed as a CUDA graph"),
                               HasSubstr("last step runs eagerly, because it is short")));
  }
}

TEST(GraphTraining, FollowsAccumulationVirtualRanksClippingAndGroups) {
  const auto slow_head = [](train::Task& task, int, std::atomic<int>&) {
    task.parameter_groups = [](nn::Module& model) {
      return std::vector<nn::ParameterGroup>{{{model.parameters().back()}, 0.3}};
    };
  };
  const std::string flags =
      "--accumulate 2 --virtual-ranks 3 --clip-grad-norm 0.5 --optimizer adamw";
  EXPECT_EQ(GraphRuns().expect_eager_bits(1, flags, slow_head).err, "");
}

TEST(GraphTraining, SkipsTheStepsThatOverflow) {
  const auto steep = [](train::Task& task, int, std::atomic<int>&) {
    change_loss(task, [](const Variable& loss, Rng&) { return loss * 200; });
  };
  const FinishedRun run =
      GraphRuns().expect_eager_bits(1, "--precision fp16 --lr 1e-5 --max-steps 16", steep);
  EXPECT_EQ(run.err, "");
  const int64_t skipped =
      run.result.train.value_or(train::Log()).loss_scale.value_or(train::LossScale()).skipped_steps;
  EXPECT_GT(skipped, 5) << "so some were replays";
  EXPECT_LT(skipped, 16);
}

TEST(GraphTraining, NoticesALayerThatACallbackFreezes) {
  const auto freeze = [](train::Task& task, int, std::atomic<int>&) {
    before_each_step(task, [](train::Context& run) {
      if (run.steps_done() == 5) run.model().parameters().front().set_requires_grad(false);
    });
  };
  const FinishedRun run = GraphRuns().expect_eager_bits(1, "-b 6", freeze);
  EXPECT_EQ(run.err, "");
  EXPECT_THAT(run.out, HasSubstr("note: step 6 runs eagerly"));
}

/// The task says that it can be captured, but `lie` makes that untrue.
void expect_eager_bits_and_warning(const std::function<void(train::Task&)>& lie,
                                   const std::string& cause) {
  const FinishedRun run = GraphRuns().expect_eager_bits(
      1, "--max-steps 6", [&](train::Task& task, int, std::atomic<int>&) { lie(task); });
  EXPECT_THAT(run.err, AllOf(HasSubstr("warning: training goes on eagerly"), HasSubstr(cause)));
}

TEST(GraphCheck, FindsAFrozenLearningRate) {
  expect_eager_bits_and_warning(
      [](train::Task& task) {
        const auto rate = std::make_shared<double>(1);
        before_each_step(task, [rate](train::Context&) { *rate *= 0.9; });
        change_loss(task, [rate](const Variable& loss, Rng&) { return loss * *rate; });
      },
      "replay of step 4 differs");
}

TEST(GraphCheck, FindsAStaleAddress) {
  expect_eager_bits_and_warning(
      [](train::Task& task) {
        const auto weights = std::make_shared<Tensor>();
        before_each_step(task, [weights](train::Context& run) {
          *weights = Tensor::full({2}, run.steps_done(), {.device = gpu});
        });
        change_loss(task, [weights](const Variable& loss, Rng&) { return loss * *weights; });
      },
      "replay of step 4 differs");
}

TEST(GraphCapture, IsGivenUpForWhatOnlyTheHostCanDo) {
  using Change = std::function<Variable(const Variable&, Rng&)>;
  const auto expect = [](const Change& change, const std::string& cause) {
    expect_eager_bits_and_warning([&](train::Task& task) { change_loss(task, change); }, cause);
  };
  expect([](const Variable& loss, Rng&) { return loss / max(loss.value()).item(); },
         "waits for the GPU");
  expect([](const Variable& loss, Rng&) { return loss * Tensor::ones({2}).to(gpu); },
         "waits for the GPU");
  expect([](const Variable& loss, Rng& rng) { return loss * rng.uniform(); },
         "random number on the host");
  expect([own = Rng(1)](const Variable& loss,
                        Rng&) mutable { return loss * rand({2}, own, {.device = gpu}); },
         "not seeded for each step");
  expect(
      [mean = Tensor()](const Variable& loss, Rng&) mutable {
        mean = mean.defined() ? (mean + loss.value()) / 2 : loss.value();
        return loss / mean;
      },
      "outlives it");
}

TEST(GraphCapture, SaysWhyItIsNotTried) {
  GraphRuns runs;
  const auto undeclared = [](train::Task& task, int, std::atomic<int>&) {
    task.capturable = false;
  };
  for (const auto& [run, cause] :
       {std::pair(runs.train(1, "--max-steps 1", undeclared), "the task does not set `capturable`"),
        {runs.train(1, "--max-steps 1 --no-cuda-graph"), "of --no-cuda-graph"},
        {runs.train(1, "--max-steps 1 --explain"), "--explain times"},
        {runs.train(1, "--max-steps 0 --accumulate 65"), "a rank has more than 64 batches"},
        {runs.train(1, "--max-steps 0 -b 11"), "an epoch has fewer than 5 full steps"},
        {runs.train(2, "--max-steps 1 --dist-backend gloo"), "Gloo"}}) {
    EXPECT_THAT(run.out, AllOf(HasSubstr(std::string("not as a CUDA graph, because ") + cause),
                               Not(HasSubstr("replayed"))));
    EXPECT_EQ(run.err, "");
  }
}

}  // namespace
}  // namespace lockstep::testing
