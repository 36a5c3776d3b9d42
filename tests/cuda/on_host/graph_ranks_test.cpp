#include <gmock/gmock.h>

#include "lockstep/autograd/ops.h"
#include "lockstep/dist/ddp.h"
#include "lockstep/internal/cuda/runtime.h"
#include "lockstep/internal/graph.h"

#include "cuda/portable/graph_task.h"
#include "cuda/portable/helpers.h"
#include "dist/ranks.h"
#include "stand_in/control.h"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

/// Counts the calls of all ranks in `steps` steps, from the one numbered `first`.
TaskChange counting(stand_in::Counters& counted, int64_t first, int64_t steps) {
  return [&counted, first, steps](train::Task& task, int rank, std::atomic<int>&) {
    before_each_step(task, [=, &counted](train::Context& run) {
      if (run.steps_done() != first && run.steps_done() != first + steps) return;
      run.group().barrier().wait();
      if (rank == 0) {
        counted = stand_in::counters();
        stand_in::reset_counters();
      }
      run.group().barrier().wait();
    });
  };
}

TEST(GraphStep, CostsTheHostOneGraphAndNoKernel) {
  for (const char* flags :
       {"--precision bf16", "--precision fp16 --accumulate 2 --clip-grad-norm 1",
        "--virtual-ranks 3", "--no-deterministic"}) {
    SCOPED_TRACE(flags);
    stand_in::Counters warm;
    GraphRuns().train(1, flags + std::string(" --max-steps 8"), counting(warm, 4, 3));
    EXPECT_EQ(warm.graph_launches, 3);
    EXPECT_EQ(warm.kernel_launches + warm.convolutions + warm.gemms + warm.memsets, 0);
    EXPECT_EQ(warm.device_allocations + warm.captured_operations, 0);
    EXPECT_EQ(warm.host_waits, 0);
  }
}

int64_t filled_slices(int64_t bytes, int64_t ranks) {
  return std::min((bytes + 255) / 256, ranks);
}

TEST(GraphStep, OnThreeRanksCostsTwoGraphsAndTheCollectives) {
  GraphRuns runs;
  for (const char* flags : {"--sync overlap", "--sync bucketed", "--sync naive"}) {
    SCOPED_TRACE(flags);
    stand_in::Counters warm;
    const FinishedRun run =
        runs.train(3, flags + std::string(" --max-steps 8"), counting(warm, 4, 3));
    const auto buckets = run.json("details.json").at("buckets");
    EXPECT_GT(buckets.size(), 1);
    // Each rank sums a slice of each bucket, unless that is empty.
    int64_t slices = 0;
    for (const auto& bucket : buckets)
      slices += filled_slices(bucket.at("bytes").get<int64_t>(), 3);
    EXPECT_EQ(warm.graph_launches, 3 * 3 * 2);
    EXPECT_EQ(warm.kernel_launches, slices * 3);
    EXPECT_EQ(warm.convolutions + warm.gemms + warm.device_allocations + warm.host_waits, 0);
  }
}

TEST(GraphStep, IsCapturedOnceInEachEpochAndAfterATrace) {
  stand_in::Counters all;
  const FinishedRun run =
      GraphRuns().train(1, "-b 6 --epochs 3 --trace --trace-steps 2", counting(all, 0, 26));
  EXPECT_EQ(all.graph_instantiations, 3);
  EXPECT_EQ(all.graph_launches, 3 * (8 - 2) - 2) << "all full steps but warm-ups and traced ones";
  EXPECT_THAT(run.out, HasSubstr("the steps of --trace run eagerly"));
}

TEST(GraphStep, FollowsAHostNumberThatChangesBetweenEpochsAndIsCheckedOnce) {
  int calls = 0;
  const auto annealed = [&](train::Task& task, int, std::atomic<int>&) {
    const auto weight = std::make_shared<double>();
    calls = 0;
    before_each_step(task, [=](train::Context& run) {
      *weight = 1 / static_cast<double>(1 + run.epochs_done());
    });
    change_loss(task, [weight, &calls](const Variable& losses, Rng&) {
      ++calls;
      return losses * *weight;
    });
  };
  EXPECT_EQ(GraphRuns().expect_eager_bits(1, "-b 5 --epochs 3", annealed).err, "");
  EXPECT_EQ(calls, 3 * (2 + 1) + 2) << "warm-ups and captures, and the first epoch's checks";
}

TEST(GraphStep, IsCapturedAgainInTheEpochAfterAParameterIsUnfrozen) {
  const auto unfreeze = [](train::Task& task, int, std::atomic<int>&) {
    before_each_step(task, [](train::Context& run) {
      run.model().parameters().front().set_requires_grad(run.steps_done() >= 6);
    });
  };
  stand_in::reset_counters();
  EXPECT_EQ(GraphRuns().expect_eager_bits(1, "-b 5", unfreeze).err, "");
  EXPECT_EQ(stand_in::counters().graph_launches, (6 - 2) + (10 - 2));
}

TEST(GraphStep, IsCapturedAgainForAnEpochWithAnotherSize) {
  const auto then_larger = [](train::Task& task, int, std::atomic<int>&) {
    // Pooling leaves 4 x 4 of both sizes.
    before_each_step(
        task, [](train::Context& run) { run.data().train_transform = data::random_crop(9, 1); });
  };
  stand_in::reset_counters();
  EXPECT_EQ(GraphRuns().expect_eager_bits(1, "-b 8", then_larger).err, "");
  EXPECT_EQ(stand_in::counters().graph_instantiations, 2);
}

TEST(GraphOnRanks, HasTheBitsOfEagerStepsInEachPrecisionAcrossAResume) {
  GraphRuns runs;
  for (const std::string precision : {"fp32", "bf16", "fp16"}) {
    const std::string flags = "--virtual-ranks 3 --precision " + precision;
    const std::string eager = runs.train(3, flags + " --no-cuda-graph").bytes("model.safetensors");
    for (const int ranks : {1, 3}) {
      SCOPED_TRACE(precision + " on " + std::to_string(ranks));
      const FinishedRun first = runs.train(ranks, flags + " --max-steps 7");
      stand_in::reset_counters();
      const FinishedRun rest = runs.train(
          ranks, flags + " --resume " + (first.folder / "checkpoint.safetensors").string());
      EXPECT_EQ(stand_in::counters().graph_launches, ranks == 1 ? 6 : 6 * 3 * 2);
      EXPECT_EQ(first.err + rest.err, "");
      EXPECT_TRUE(rest.bytes("model.safetensors") == eager);
    }
  }
}

TEST(GraphOnRanks, HasOneResultInAnyStreamOrderWithUnevenVirtualRanks) {
  GraphRuns runs;
  const std::string flags = "--virtual-ranks 4 --max-steps 6";
  const std::string eager = runs.train(1, flags + " --no-cuda-graph").bytes("model.safetensors");
  in_each_stream_order([&] {
    const FinishedRun run = runs.train(3, flags);
    EXPECT_EQ(run.err, "");
    EXPECT_TRUE(run.bytes("model.safetensors") == eager);
  });
}

/// Averages the first bucket alone, and notes when that ends and when the graph around it does.
class FirstBucketHook final : public dist::CommHook {
 public:
  explicit FirstBucketHook(Device device) : end_of_graph(device) {}

  dist::Work run(const dist::GradBucket& bucket) override {
    if (bucket.index() > 0) return {};
    if (internal::Capture* capture = internal::Capture::current()) {
      capture->call_at_split([this, device = bucket.group().device()] {
        end_of_graph.record(cuda::compute_stream(device));
      });
    }
    return bucket.group().start(
        {.kind = dist::Operation::Kind::all_reduce,
         .tensor = bucket.buffer(),
         .on_end = [this](const dist::Moment& end) { end_of_all_reduce = end; }});
  }

  cuda::Event end_of_graph;
  dist::Moment end_of_all_reduce;
};

TEST(GraphOnRanks, LetsAnAllReduceFinishBeforeBackwardDoes) {
  const auto replay = [](dist::ProcessGroup& group) {
    nn::Sequential network = small_network(group.device());
    dist::DistributedDataParallel ddp(network, group, {.bucket_mb = 1e-3});
    const auto hook = std::make_shared<FirstBucketHook>(group.device());
    ddp.register_comm_hook(hook);
    const Tensor images = Tensor::ones({2, 3, 8, 8}, {.device = group.device()});
    const auto step = [&] {
      network.reseed(internal::fork_for_step(Rng(), 0));
      sum(ddp(images)).backward();
    };
    step();
    const auto graph = internal::make_graph(group.device());
    graph->capture(step);
    graph->replay(1);
    hook->end_of_all_reduce();  // The stand-in runs only what a wait needs.
    EXPECT_FALSE(hook->end_of_graph.is_reached());
  };
  on_ranks(3, replay, {.device = dist::DeviceChoice::cuda});
}

TEST(GraphOnRanks, ServesARankThatRunsEagerlyOrLeavesAParameterOut) {
  const auto freeze = [](bool everywhere, int64_t step) -> TaskChange {
    return [=](train::Task& task, int rank, std::atomic<int>&) {
      before_each_step(task, [=](train::Context& run) {
        if (run.steps_done() == step && (everywhere || rank == 1))
          run.model().parameters().front().set_requires_grad(false);
      });
    };
  };
  GraphRuns runs;
  EXPECT_EQ(runs.expect_eager_bits(3, "--max-steps 8", freeze(true, 0)).err, "");
  EXPECT_EQ(runs.expect_eager_bits(3, "--max-steps 8", freeze(false, 5)).err, "");
  EXPECT_THAT(runs.expect_eager_bits(3, "--max-steps 5", freeze(false, 0)).err,
              HasSubstr("on rank 1 its capture failed: the ranks use different parameters"));
}

TEST(GraphOnRanks, IsNotTriedWithSyncBatchNorm) {
  stand_in::reset_counters();
  EXPECT_THAT(GraphRuns().train(2, "--sync-bn --max-steps 4").out,
              HasSubstr("not as a CUDA graph, because --sync-bn"));
  EXPECT_EQ(stand_in::counters().captured_operations, 0);
}

TEST(GraphCapture, ThatFailsLeavesTheRunEagerWithAWarning) {
  using stand_in::Capture;
  GraphRuns runs;
  const std::string flags = "--virtual-ranks 4 --precision fp16 --max-steps 5";
  const std::string eager = runs.train(1, flags + " --no-cuda-graph").bytes("model.safetensors");
  for (const Capture fault :
       {Capture::convolution_fails, Capture::backward_fails, Capture::instantiate_fails}) {
    const stand_in::ScopedSettings scope([&](stand_in::Settings& s) { s.capture = fault; });
    for (const int ranks : {1, 3}) {
      const FinishedRun run = runs.train(ranks, flags);
      EXPECT_THAT(run.err, AllOf(HasSubstr("warning"), HasSubstr("its capture failed")));
      EXPECT_TRUE(run.bytes("model.safetensors") == eager) << run.err;
    }
  }
}

TEST(GraphCheck, FindsAReplayThatComputesOtherBits) {
  const stand_in::ScopedSettings scope(
      [](stand_in::Settings& settings) { settings.wrong = stand_in::Wrong::graph; });
  for (const int ranks : {1, 3}) {
    EXPECT_THAT(GraphRuns().expect_eager_bits(ranks, "--max-steps 5").err,
                AllOf(HasSubstr("warning"), HasSubstr("replay of step 3 differs")));
  }
}

/// The loss takes temporaries of these sizes in MiB, one after the other, and so does validation.
TaskChange with_temporaries(const std::vector<int64_t>& sizes) {
  return [sizes](train::Task& task, int, std::atomic<int>&) {
    change_loss(task, [sizes](const Variable& losses, Rng&) {
      for (const int64_t size : sizes)
        Tensor::empty({size << 20}, {DType::uint8, losses.value().device()});
      return losses;
    });
    task.data = [make_data = task.data](train::Setup& setup) {
      train::Data data = make_data(setup);
      data.validation = data.train;
      return data;
    };
  };
}

TEST(GraphMemory, ThatIsShortLeavesTheRunEagerWithAWarning) {
  release_cached_memory(gpu);
  const stand_in::ScopedSettings scope([](stand_in::Settings& s) { s.memory_mb = 250; });
  // The pool has a segment for each size.
  EXPECT_THAT(
      GraphRuns().expect_eager_bits(1, "--max-steps 5", with_temporaries({80, 90, 100})).err,
      AllOf(HasSubstr("its capture failed"), HasSubstr("out of memory")));
}

TEST(GraphMemory, GoesToValidation) {
  release_cached_memory(gpu);
  const stand_in::ScopedSettings scope([](stand_in::Settings& s) { s.memory_mb = 400; });
  stand_in::reset_counters();
  EXPECT_EQ(GraphRuns().expect_eager_bits(1, "-b 5", with_temporaries({200})).err, "");
  EXPECT_EQ(stand_in::counters().graph_instantiations, 2);
}

/// No two samples have one length.
class Ragged final : public data::Dataset {
 public:
  int64_t size() const override { return 8; }
  data::Sample get(int64_t index) const override {
    return {.tensors = {{"x", Tensor::ones({index + 1})}}};
  }
};

TEST(GraphCapture, IsGivenUpWhenShapesKeepChanging) {
  const auto ragged = [](train::Task& task, int, std::atomic<int>&) {
    task.data = [] { return train::Data{.train = Ragged()}; };
    task.loss = [](nn::Module& model, const data::Batch& batch) {
      return sum(model.parameters().back()) * sum(batch.at("x"), {1});
    };
  };
  const FinishedRun run = GraphRuns().expect_eager_bits(1, "-b 1", ragged);
  EXPECT_THAT(run.out, HasSubstr("because their shapes vary"));
  EXPECT_EQ(run.err, "");
}

}  // namespace
}  // namespace lockstep::testing
