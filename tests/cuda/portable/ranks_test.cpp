#include "dist/ranks.h"

#include <gmock/gmock.h>

#include "lockstep/dist/ddp.h"
#include "lockstep/dist/sync_batch_norm.h"
#include "lockstep/dist/trace.h"
#include "lockstep/nn/loss.h"
#include "lockstep/nn/optimizers.h"
#include "lockstep/tensor/cuda.h"
#include "lockstep/tensor/ops.h"

#include "cuda/portable/helpers.h"
#include "support/errors.h"

namespace lockstep::testing {
namespace {

using dist::Backend;
using dist::ProcessGroup;
using dist::ReduceOp;

/// Three ranks: on one GPU over Gloo, and on three over NCCL.
class GpuRanks : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "nccl" && !cuda::device_info().name.starts_with("Stand-in")) {
      GTEST_SKIP()
          << "threads may deadlock in the real NCCL; lockstep doctor tries it in processes";
    }
  }

  static constexpr int ranks = 3;

  static void on_gpus(const std::function<void(ProcessGroup&)>& body) {
    dist::InitOptions options{.device = dist::DeviceChoice::cuda, .backend = Backend::nccl};
    if (GetParam() == "gloo")
      options = {.device = options.device, .gpu = 0, .backend = Backend::gloo};
    on_ranks(ranks, body, options);
  }
};

TEST_P(GpuRanks, AllReduceHasTheBitsOfTheCpus) {
  on_gpus([](ProcessGroup& group) {
    Rng rng(group.rank());
    for (const DType dtype : {DType::float32, DType::float16, DType::int64}) {
      for (const ReduceOp op : {ReduceOp::sum, ReduceOp::average, ReduceOp::max, ReduceOp::min}) {
        if (op == ReduceOp::average && !is_floating(dtype)) continue;
        for (const int64_t count : {0, 1, 1001}) {
          const Tensor here = (randn({count}, rng) * 100).to(dtype);
          const Tensor there = here.to(group.device());
          group.all_reduce(there, op).wait();
          group.all_reduce(here, op).wait();
          EXPECT_TRUE(is_near(there, here, 0));
        }
      }
    }
  });
}

TEST_P(GpuRanks, ReduceScatterHasTheBitsOfTheCpusInAPartOfTheGroupToo) {
  on_gpus([](ProcessGroup& world) {
    const auto part = world.split(world.rank() == 1 ? 1 : 0, -world.rank());
    EXPECT_EQ(part->device(), world.device());
    if (part->size() > 1) {
      EXPECT_EQ(part->membership().backend, world.membership().backend);
    }
    Rng rng(world.rank());
    for (ProcessGroup* group : {&world, part.get()}) {
      const Tensor rows = randn({group->size(), 501}, rng);
      const Tensor here = Tensor::empty({501});
      const Tensor there = Tensor::empty({501}, {.device = world.device()});
      group->reduce_scatter(there, rows.to(world.device()), ReduceOp::average).wait();
      group->reduce_scatter(here, rows, ReduceOp::average).wait();
      EXPECT_TRUE(is_near(there, here, 0));
    }
  });
}

TEST_P(GpuRanks, ATracersEventsFallOnTheHostsClock) {
  on_gpus([](ProcessGroup& group) {
    const auto now = [] {
      return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
          .count();
    };
    dist::Tracer tracer(group);
    const double before = now();
    tracer.begin_step(1);
    const Tensor ones = tracer.run(dist::Activity::forward, [&] {
      return Tensor::full({1000}, 1, {.device = group.device()});
    });
    tracer.all_reduce(ones).wait();
    const std::vector<dist::Span> spans = tracer.take_spans();

    EXPECT_EQ(std::ranges::count(spans, dist::Activity::collective, &dist::Span::activity), 1);
    // An anchor's time is read after its event, so a busy host makes all times a little late.
    for (const dist::Span& span : spans) {
      EXPECT_GT(span.begin, before - 0.01) << span.name;
      EXPECT_LT(span.end, now() + 1) << span.name;
    }
  });
}

TEST_P(GpuRanks, BroadcastGatherAndSend) {
  on_gpus([](ProcessGroup& group) {
    const TensorOptions options{DType::int64, group.device()};
    const Tensor own = Tensor::full({}, group.rank(), options);
    const Tensor all = Tensor::empty({group.size()}, options);
    group.all_gather(all, own).wait();
    EXPECT_TRUE(is_near(all, Tensor::arange(group.size()), 0));

    const Tensor from_left = Tensor::empty({}, options);
    const int left = (group.rank() + group.size() - 1) % group.size();
    const dist::Work sent = group.send(own, (group.rank() + 1) % group.size());
    group.receive(from_left, left).wait();
    sent.wait();
    EXPECT_EQ(from_left.item<int64_t>(), left);

    group.broadcast(own, 1).wait();
    EXPECT_EQ(own.item<int64_t>(), 1);
  });
}

TEST_P(GpuRanks, WithoutDeterminismTheAverageIsStillRight) {
  cuda::set_deterministic(false);
  on_gpus([](ProcessGroup& group) {
    const Tensor mean = Tensor::full({300}, group.rank(), {.device = group.device()});
    group.all_reduce(mean, ReduceOp::average).wait();
    EXPECT_TRUE(is_near(mean, Tensor::full({300}, (group.size() - 1) / 2.0), 0));
  });
  cuda::set_deterministic(true);
}

TEST_P(GpuRanks, ACallThatDiffersIsNamedOnEveryRank) {
  // NCCL would end the first with a wrong result, and might wait for ever in the second.
  for (const auto& odd_call : {std::pair(300, ReduceOp::max), std::pair(3000, ReduceOp::sum)}) {
    on_gpus([&](ProcessGroup& group) {
      const auto step = [&] {
        const auto [count, op] = group.rank() == 1 ? odd_call : std::pair(300, ReduceOp::sum);
        const Tensor values = Tensor::ones({count}, {.device = group.device()});
        group.all_reduce(values, op).wait();
      };
      EXPECT_THAT(error_from(step),
                  ::testing::ContainsRegex("differs: rank 0 called all_reduce.*rank 1 called all"));
    });
  }
}

StateDict after_training(ProcessGroup& group, bool sync_batch_norm) {
  nn::Sequential network = small_network(group.device());
  dist::DistributedDataParallel ddp(network, group, {.bucket_mb = 1e-4});
  if (sync_batch_norm) dist::convert_sync_batch_norm(network, group);
  nn::Sgd sgd(network.parameters(), {.lr = 0.1, .momentum = 0.9});
  const Tensor labels = Tensor::from<int64_t>({0, 1, 2, group.rank()}).to(group.device());
  Rng rng(group.rank());
  for (int step = 0; step < 3; ++step) {
    sgd.zero_grad();
    nn::cross_entropy(ddp(rand({4, 3, 8, 8}, rng, {.device = group.device()})), labels).backward();
    sgd.step();
  }
  return network.state_dict();
}

TEST_P(GpuRanks, TrainAsOnTheCpu) {
  for (const bool sync_batch_norm : {false, true}) {
    std::vector<StateDict> expected(ranks);
    on_ranks(ranks, [&](ProcessGroup& group) {
      expected[group.rank()] = after_training(group, sync_batch_norm);
    });
    in_each_stream_order([&] {
      on_gpus([&](ProcessGroup& group) {
        EXPECT_TRUE(is_near(after_training(group, sync_batch_norm), expected[group.rank()], 1e-4));
      });
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Over, GpuRanks, ::testing::Values("gloo", "nccl"));

}  // namespace
}  // namespace lockstep::testing
