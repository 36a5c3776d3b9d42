#include <array>
#include <cmath>
#include <vector>

#include <gmock/gmock.h>

#include "lockstep/dist/ddp.h"
#include "lockstep/dist/sync_batch_norm.h"
#include "lockstep/nn/layers.h"
#include "lockstep/nn/optimizers.h"

#include "dist/ranks.h"
#include "support/errors.h"

namespace lockstep::dist {
namespace {

using testing::on_ranks;

/// Its largest gradient is too big to travel whole.
nn::Sequential network() {
  Rng rng(1);
  return nn::Sequential{nn::Conv2d({.in = 2, .out = 8, .kernel = 3}, rng),
                        nn::BatchNorm2d({.channels = 8, .relu = true}),
                        nn::Flatten(),
                        nn::Dropout(0.3, rng),
                        nn::Linear({.in = 72, .out = 1001}, rng),
                        nn::Linear({.in = 1001, .out = 3}, rng)};
}

/// With accumulation, and with a bias that only one virtual rank uses.
struct Learner : nn::Module {
  Variable forward(const Variable& input) override { return body(input); }

  void run_virtual_rank(DistributedDataParallel& ddp, int shard, const Rng& step_rng) {
    Rng rng = step_rng.fork(shard);
    reseed(rng);
    const auto loss = [&] {
      const Variable output = ddp(randn({2, 2, 5, 5}, rng));
      return mean(tanh(shard == 1 ? output + rare_bias : output));
    };
    {
      const auto local_only = ddp.no_sync();
      loss().backward();
    }
    loss().backward();
  }

  nn::Sequential& body = add_module("body", network());
  Variable rare_bias = add_parameter("rare_bias", Tensor::ones({3}));
};

/// Rank 0's state after three steps.
std::string trained(int ranks, const DdpOptions& options) {
  std::string state;
  on_ranks(ranks, [&](ProcessGroup& group) {
    Learner learner;
    DistributedDataParallel ddp(learner, group, options);
    nn::Sgd sgd(learner.parameters(), {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.01});
    for (int step = 0; step < 3; ++step) {
      sgd.zero_grad();
      for (const int shard : ddp.own_virtual_ranks())
        learner.run_virtual_rank(ddp, shard, Rng(step));
      sgd.step();
    }
    check_replicas(learner, group);
    if (group.rank() == 0) state = encode_safetensors({learner.state_dict()});
  });
  return state;
}

TEST(VirtualRanks, GiveTheBitsOfRealOnesOnAnyFewer) {
  constexpr std::array modes = {SyncMode::overlap, SyncMode::naive, SyncMode::bucketed};
  for (const int all : {2, 3, 5, 7, 12}) {
    const std::string expected = trained(all, {});
    for (int ranks = 1; ranks < std::min(all, 6); ++ranks) {
      const DdpOptions options{modes[(all + ranks) % 3], ranks % 2 == 0 ? 0.01 : 25, all};
      EXPECT_TRUE(trained(ranks, options) == expected) << all << " on " << ranks;
    }
  }
}

TEST(VirtualRanks, SendOnlySubtreesAndOnlyDuringTheLastBackward) {
  struct SubtreeSpy : ProcessGroup {
    explicit SubtreeSpy(ProcessGroup& real) : ProcessGroup(real.membership()), inner(real) {}
    Work start(const Operation& operation) override {
      if (operation.label.starts_with("bucket"))
        terms.push_back(operation.earlier_terms.size() + 1);
      return inner.start(operation);
    }
    ProcessGroup& inner;
    std::vector<size_t> terms;
  };
  on_ranks(2, [](ProcessGroup& group) {
    SubtreeSpy spy(group);
    nn::Sequential model = network();
    DistributedDataParallel ddp(model, spy, {.bucket_mb = 0.1, .virtual_ranks = 7});
    size_t sent_by_first_layer = 0;
    const HookHandle hook =
        model.parameters()[0].on_grad_ready([&] { sent_by_first_layer = spy.terms.size(); });
    for (const int shard : ddp.own_virtual_ranks()) {
      EXPECT_TRUE(spy.terms.empty()) << shard;
      sum(ddp(Tensor::ones({2, 2, 5, 5}))).backward();
    }
    EXPECT_GE(sent_by_first_layer, 2U);
    // Rank 0 hands in (0 + 1) and 2, and rank 1 hands in 3 and ((4 + 5) + 6).
    EXPECT_THAT(spy.terms, ::testing::Each(2));
  });
}

TEST(VirtualRanks, RefuseWhatWouldChangeTheBits) {
  on_ranks(2, [](ProcessGroup& group) {
    nn::Sequential model = network();
    const Tensor input = Tensor::ones({2, 2, 5, 5});
    EXPECT_REFUSED(DistributedDataParallel(model, group, {.virtual_ranks = 1}), "from 2 to 4096");
    EXPECT_REFUSED(DistributedDataParallel(model, group, {.virtual_ranks = 3 + group.rank()}),
                   "rank 0 has 3 virtual ranks, rank 1 has 4");

    DistributedDataParallel ddp(model, group, {.virtual_ranks = 4});
    for (int turn = 0; turn < 2; ++turn) sum(ddp(input)).backward();
    EXPECT_REFUSED(sum(ddp(input)).backward(), "call zero_grad() before each step");
    convert_sync_batch_norm(model, group);
    EXPECT_REFUSED(ddp(input), "SyncBatchNorm 1 needs all virtual ranks at once");
  });
}

TEST(VirtualRanks, OfAnAllReduceAreNoFewerThanTheRanks) {
  on_ranks(2, [](ProcessGroup& group) {
    const Operation operation{
        .kind = Operation::Kind::all_reduce, .tensor = Tensor::ones({4}), .virtual_ranks = 1};
    EXPECT_REFUSED(group.start(operation).wait(), "expected at least 2 virtual ranks, but got 1");
  });
}

TEST(Replicas, ThatDifferInOneBitAreNamedOnEveryRank) {
  on_ranks(3, [](ProcessGroup& group) {
    nn::Sequential model = network();
    check_replicas(model, group);
    float& weight = model.parameters()[4].value().mutable_data<float>()[500];
    if (group.rank() == 0) weight = std::nextafter(weight, 1.0F);
    EXPECT_REFUSED(check_replicas(model, group), "4.weight on rank 0 differs from that on rank 1");
  });
}

}  // namespace
}  // namespace lockstep::dist
