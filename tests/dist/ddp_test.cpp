#include "lockstep/dist/ddp.h"

#include <thread>
#include <vector>

#include <gmock/gmock.h>

#include "lockstep/autograd/function.h"
#include "lockstep/dist/comm_hook.h"
#include "lockstep/dist/sync_batch_norm.h"
#include "lockstep/nn/layers.h"

#include "dist/ranks.h"
#include "support/errors.h"

namespace lockstep::dist {
namespace {

using ::testing::ElementsAre;
using testing::error_from;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using testing::on_ranks;
using ::testing::Pointwise;

nn::Sequential conv_net(uint64_t seed, bool with_batch_norm = false) {
  Rng rng(seed);
  nn::Sequential net(nn::Conv2d({.in = 2, .out = 4, .kernel = 3}, rng));
  if (with_batch_norm) net.append(nn::BatchNorm2d({.channels = 4, .relu = true}));
  net.append(nn::Flatten());
  net.append(nn::Linear({.in = 36, .out = 8}, rng));
  net.append(nn::Linear({.in = 8, .out = 3}, rng));
  return net;
}

Tensor twelve_samples() {
  Rng rng(42);
  return randn({12, 2, 5, 5}, rng) + 1;
}

Tensor shard_of(const Tensor& batch, const ProcessGroup& group) {
  return batch.slice(0, group.rank(), batch.size(0), group.size());
}

/// This rank's part of the mean over twelve samples, once the ranks' gradients are averaged.
Variable loss_of(const Variable& output, int ranks = 1) {
  return sum(tanh(output)) * ranks / 12;
}

std::vector<float> all_grads(const nn::Module& model) {
  std::vector<Tensor> grads;
  for (const Variable& parameter : model.parameters()) grads.push_back(parameter.grad().flatten());
  return cat(grads).to_vector();
}

std::vector<float> whole_batch_grads(nn::Module&& model) {
  loss_of(model(twelve_samples())).backward();
  return all_grads(model);
}

/// Passes everything on, and counts the all-reduces.
class Spy : public ProcessGroup {
 public:
  explicit Spy(ProcessGroup& inner) : ProcessGroup(inner.membership()), inner_(inner) {}

  Work start(const Operation& operation) override {
    if (operation.kind == Operation::Kind::all_reduce) ++all_reduces;
    return Work([this, label = operation.label, work = inner_.start(operation)] {
      awaited += label + ";";
      work.wait();
    });
  }

  int all_reduces = 0;
  std::string awaited;  ///< The labels.

 private:
  ProcessGroup& inner_;
};

/// x times one of three numbers, or x itself.
class Switch : public nn::Module {
 public:
  Switch() {
    for (const char* name : {"a", "b", "c"})
      factors_.push_back(add_parameter(name, Tensor::ones({})));
  }
  Variable forward(const Variable& x) override { return choice < 3 ? x * factors_[choice] : x; }

  int choice = 0;

 private:
  std::vector<Variable> factors_;
};

TEST(Ddp, EveryModeGivesTheSameBitsAndTheWholeBatchsGradient) {
  const std::vector<float> expected = whole_batch_grads(conv_net(0));
  for (const int ranks : {1, 2, 3}) {
    on_ranks(ranks, [&](ProcessGroup& group) {
      std::vector<std::vector<float>> results;
      for (const DdpOptions& options :
           {DdpOptions{}, DdpOptions{SyncMode::naive}, DdpOptions{SyncMode::bucketed, 0.001},
            DdpOptions{SyncMode::overlap, 0.0005}}) {
        nn::Sequential model = conv_net(group.rank());  // Rank 0's weights must replace these.
        DistributedDataParallel ddp(model, group, options);
        loss_of(ddp(shard_of(twelve_samples(), group)), ranks).backward();
        results.push_back(all_grads(model));
        EXPECT_EQ(results.back(), results.front());
      }
      EXPECT_THAT(results.front(), Pointwise(FloatNear(1e-6), expected));
    });
  }
}

TEST(Ddp, OnlyOverlapCommunicatesDuringBackward) {
  on_ranks(2, [](ProcessGroup& group) {
    const auto counts = [&](const DdpOptions& options) {
      Spy spy(group);
      nn::Sequential model = conv_net(0);
      DistributedDataParallel ddp(model, spy, options);
      int at_first_layer = -1;
      Variable input = Variable::parameter(twelve_samples());
      const HookHandle hook = input.on_grad_ready([&] { at_first_layer = spy.all_reduces; });
      loss_of(ddp(input * 1)).backward();
      return std::vector{at_first_layer, spy.all_reduces};
    };
    EXPECT_THAT(counts({SyncMode::naive}), ElementsAre(0, 6));
    EXPECT_THAT(counts({SyncMode::bucketed}), ElementsAre(0, 1));
    EXPECT_THAT(counts({SyncMode::bucketed, 0.001}), ElementsAre(0, 3));
    EXPECT_THAT(counts({SyncMode::overlap, 0.001}), ElementsAre(3, 3));
  });
}

TEST(Ddp, ABucketThatNothingCanHideRunsOnTheCallersThread) {
  struct ThreadSpy : ProcessGroup {
    explicit ThreadSpy(ProcessGroup& real) : ProcessGroup(real.membership()), inner(real) {}
    Work start(const Operation& operation) override {
      Operation watched = operation;
      watched.on_begin = [this](const Moment&) { latest = std::this_thread::get_id(); };
      return inner.start(watched);
    }
    ProcessGroup& inner;
    std::thread::id latest;
  };
  on_ranks(2, [](ProcessGroup& group) {
    // The group's thread may take it over, if it is still awake from the collective before.
    const auto is_ever_on_caller = [&](SyncMode mode, bool has_hook) {
      ThreadSpy spy(group);
      nn::Sequential model = conv_net(0);
      DistributedDataParallel ddp(model, spy, {mode});
      if (has_hook) ddp.register_comm_hook(std::make_shared<AllReduceHook>());
      bool was_on_caller = false;
      for (int step = 0; step < 20; ++step) {
        loss_of(ddp(twelve_samples())).backward();
        if (has_hook) group.barrier().wait();  // For the flags, which nobody waits for.
        was_on_caller |= spy.latest == std::this_thread::get_id();
      }
      return was_on_caller;
    };
    for (const SyncMode mode : {SyncMode::naive, SyncMode::bucketed, SyncMode::overlap}) {
      EXPECT_TRUE(is_ever_on_caller(mode, false));
      EXPECT_FALSE(is_ever_on_caller(mode, true));
    }
  });
}

TEST(Ddp, DefaultBucketsShrinkTowardsTheEndOfBackward) {
  struct EqualLayers : nn::Module {
    EqualLayers() {
      for (int i = 0; i < 128; ++i) add_parameter(std::to_string(i), Tensor::empty({1 << 17}));
    }
  };
  on_ranks(1, [](ProcessGroup& group) {
    EqualLayers model;
    const auto mebibytes = [&](const DdpOptions& options) {
      std::vector<double> sizes;
      for (const BucketInfo& bucket : DistributedDataParallel(model, group, options).buckets())
        sizes.push_back(static_cast<double>(bucket.bytes) / (1 << 20));
      return sizes;
    };
    EXPECT_THAT(mebibytes({.virtual_ranks = 2}), ElementsAre(1, 25, 19, 9.5, 4.5, 2.5, 1, 1, 0.5));
    // A size that is given stands. Without overlap or peers, smaller buckets would gain nothing.
    for (const DdpOptions& options :
         {DdpOptions{.bucket_mb = 25, .virtual_ranks = 2},
          DdpOptions{.sync = SyncMode::bucketed, .virtual_ranks = 2}, DdpOptions{}}) {
      EXPECT_THAT(mebibytes(options), ElementsAre(1, 25, 25, 13));
    }
  });
}

TEST(Ddp, BucketsLeaveDuringBackwardThoughAParameterIsUnused) {
  // The ranks below `users` use "c", which goes first. Nobody uses "b".
  for (const int users : {0, 1, 2}) {
    on_ranks(3, [&](ProcessGroup& group) {
      Spy spy(group);
      Switch model;
      const std::vector<Variable> factors = model.parameters();
      DistributedDataParallel ddp(model, spy, {.bucket_mb = 0});
      std::vector<int> sent;
      const auto probe = [&](const Variable& x) {
        return autograd::record("probe", x.value(), {x}, {}, [&](const autograd::Context& context) {
          sent.push_back(spy.all_reduces);
          return autograd::Gradients{context.grad()};
        });
      };
      const Variable hidden = probe(probe(Variable::parameter(Tensor::full({}, 6))) * factors[0]);
      ddp.track(group.rank() < users ? hidden * factors[2] : hidden).backward();

      EXPECT_THAT(sent, ElementsAre(2, 3));
      EXPECT_EQ(factors[0].grad().item(), 6);
      EXPECT_FALSE(factors[1].grad().defined());
      EXPECT_EQ(factors[2].grad().defined() ? factors[2].grad().item() : -1,
                users > 0 ? 2 * users : -1);
    });
  }
}

TEST(Ddp, AParameterUsedAfterTheTrackedResultHoldsNothingUp) {
  on_ranks(2, [](ProcessGroup& group) {
    Spy spy(group);
    Switch model;
    DistributedDataParallel ddp(model, spy, {.bucket_mb = 0});
    int at_input = -1;
    Variable input = Variable::parameter(Tensor::full({}, 1 + group.rank()));
    const HookHandle hook = input.on_grad_ready([&] { at_input = spy.all_reduces; });
    (ddp(input * 1) * model.parameters()[2]).backward();
    EXPECT_EQ(at_input, 3);
    EXPECT_EQ(model.parameters()[2].grad().item(), 1.5);
  });
}

TEST(Ddp, WithAHookTheFlagsTravelApartAndOnlyARankWithAnUnusedParameterWaits) {
  on_ranks(2, [](ProcessGroup& group) {
    Spy spy(group);
    Switch model;
    const std::vector<Variable> factors = model.parameters();
    DistributedDataParallel ddp(model, spy);
    ddp.register_comm_hook(std::make_shared<AllReduceHook>());
    for (int step = 0; step < 20; ++step) {
      for (Variable& parameter : model.parameters()) parameter.zero_grad();
      spy.awaited.clear();
      const bool uses_all = group.rank() == step % 2;
      ddp.track(uses_all ? factors[0] + factors[1] + factors[2] : factors[0]).backward();
      EXPECT_EQ(spy.awaited, uses_all ? "bucket 0;" : "bucket 0;used parameters;");
      EXPECT_EQ(factors[1].grad().item(), 0.5);
    }
  });
}

TEST(Ddp, PassesSeveralInputsOn) {
  class Product : public nn::Module {
   public:
    Product() { add_parameter("factor", Tensor::ones({})); }
    Variable forward_many(const std::vector<Variable>& inputs) override {
      return parameters()[0] * inputs[0] * inputs[1];
    }
  };
  on_ranks(2, [](ProcessGroup& group) {
    Product model;
    DistributedDataParallel ddp(model, group);
    ddp(Tensor::full({}, group.rank()), Tensor::full({}, 6)).backward();
    EXPECT_EQ(model.parameters()[0].grad().item(), 3);
  });
}

TEST(Ddp, AnUndefinedGradientCountsAsUnused) {
  on_ranks(2, [](ProcessGroup& group) {
    Switch model;
    const std::vector<Variable> factors = model.parameters();
    DistributedDataParallel ddp(model, group, {.bucket_mb = 0});
    const Variable cut = autograd::record("cut", Tensor::ones({}), {factors[2]}, {},
                                          [](const auto&) { return autograd::Gradients(1); });
    ddp.track(cut + factors[0]).backward();
    EXPECT_EQ(factors[0].grad().item(), 1);
    EXPECT_FALSE(factors[2].grad().defined());
  });
}

TEST(Ddp, AGradientFromANestedPassIsAveragedOrRefusedButNeverLost) {
  on_ranks(1, [](ProcessGroup& group) {
    Switch model;
    const std::vector<Variable> factors = model.parameters();
    DistributedDataParallel ddp(model, group, {SyncMode::overlap, 0});
    const auto inner_grad = [&](bool nests) {
      for (Variable factor : factors) factor.zero_grad();
      const Variable inner = factors[2] * 4;
      const auto nested = [&](const autograd::Context& context) {
        if (nests) inner.backward();
        return autograd::Gradients{context.grad()};
      };
      ddp.track(autograd::record("nested", Tensor::ones({}), {factors[0]}, {}, nested)).backward();
      return factors[2].grad();
    };
    EXPECT_EQ(inner_grad(true).item(), 4);
    EXPECT_EQ(inner_grad(true).item(), 4);
    // From here on, its bucket leaves at once.
    EXPECT_FALSE(inner_grad(false).defined());
    EXPECT_REFUSED(inner_grad(true), "reached c after its bucket had left");
  });
}

TEST(Ddp, AnEmptyParameterMayHaveABucketToItself) {
  struct WithEmpty : Switch {
    Variable empty = add_parameter("empty", Tensor::ones({0}));
  };
  on_ranks(2, [](ProcessGroup& group) {
    WithEmpty model;
    DistributedDataParallel ddp(model, group, {SyncMode::naive});
    ASSERT_EQ(ddp.buckets().front().bytes, 0);
    ddp(Tensor::full({}, group.rank())).backward();
    EXPECT_EQ(model.parameters()[0].grad().item(), 0.5);
  });
}

TEST(Ddp, NoSyncAccumulatesWithoutCommunicating) {
  const std::vector<float> expected = whole_batch_grads(conv_net(0));
  on_ranks(3, [&](ProcessGroup& group) {
    Spy spy(group);
    nn::Sequential model = conv_net(0);
    DistributedDataParallel ddp(model, spy);
    const Tensor shard = shard_of(twelve_samples(), group);
    {
      const auto local_only = ddp.no_sync();
      loss_of(ddp(shard.slice(0, 0, 3)), 3).backward();
    }
    EXPECT_EQ(spy.all_reduces, 0);
    loss_of(ddp(shard.slice(0, 3, 4)), 3).backward();
    EXPECT_THAT(all_grads(model), Pointwise(FloatNear(1e-6), expected));
  });
}

TEST(Ddp, UnusedParametersAreSettledInTheSameStep) {
  on_ranks(3, [](ProcessGroup& group) {
    for (const SyncMode mode : {SyncMode::naive, SyncMode::bucketed, SyncMode::overlap}) {
      Switch model;
      DistributedDataParallel ddp(model, group, {mode, 0});
      // The gradients after each rank took its choice, with -1 for none.
      const auto step = [&](const std::vector<int>& choices) {
        for (Variable& parameter : model.parameters()) parameter.zero_grad();
        model.choice = choices[group.rank()];
        ddp(Tensor::full({}, 6)).backward();
        std::vector<float> grads;
        for (const Variable& parameter : model.parameters()) {
          grads.push_back(parameter.grad().defined() ? parameter.grad().item() : -1);
        }
        return grads;
      };
      EXPECT_THAT(step({0, 0, 2}), ElementsAre(4, -1, 2));
      EXPECT_THAT(step({1, 3, 3}), ElementsAre(-1, 2, -1));
    }
  });
}

TEST(Ddp, OnlyATrackedResultMakesBackwardACollective) {
  on_ranks(1, [](ProcessGroup& group) {
    Spy spy(group);
    nn::Sequential model = conv_net(0);
    DistributedDataParallel ddp(model, spy);
    loss_of(model(twelve_samples())).backward();
    EXPECT_EQ(spy.all_reduces, 0);
    ddp.track(loss_of(model(twelve_samples()))).backward();
    EXPECT_EQ(spy.all_reduces, 1);
  });
}

TEST(Ddp, GradientsAreAlignedViewsIntoABucket) {
  on_ranks(1, [](ProcessGroup& group) {
    nn::Sequential model = conv_net(0);
    DistributedDataParallel ddp(model, group);
    loss_of(ddp(twelve_samples())).backward();
    for (const Variable& parameter : model.parameters()) {
      EXPECT_TRUE(parameter.grad().shares_storage_with(model.parameters().front().grad()));
      EXPECT_EQ(reinterpret_cast<uintptr_t>(parameter.grad().data<float>()) % 256, 0U);
    }
  });
}

TEST(Ddp, DifferentModelsAreNamedOnEveryRank) {
  on_ranks(3, [](ProcessGroup& group) {
    Rng rng;
    nn::Linear model({.in = 2, .out = group.rank() == 2 ? 4 : 3}, rng);
    EXPECT_THAT(error_from([&] { const DistributedDataParallel ddp(model, group); }),
                HasSubstr("rank 0 has weight float32[3, 2], rank 2 has weight float32[4, 2]"));
  });
}

TEST(Ddp, AFrozenParameterIsLeftOutAndCannotQuietlyThaw) {
  on_ranks(2, [](ProcessGroup& group) {
    nn::Sequential model = conv_net(0);
    Variable frozen = model.parameters().front();
    frozen.set_requires_grad(false);
    DistributedDataParallel ddp(model, group);
    loss_of(ddp(twelve_samples())).backward();
    EXPECT_FALSE(frozen.grad().defined());
    frozen.set_requires_grad(true);
    EXPECT_THAT(error_from([&] { ddp(twelve_samples()); }), HasSubstr("unfrozen"));
  });
}

TEST(SyncBatchNorm, UnevenRanksActAsOneBatch) {
  nn::Sequential whole = conv_net(0, true);
  loss_of(whole(twelve_samples())).backward();
  const std::vector<int64_t> bounds = {0, 1, 1, 5, 12};  // Rank 1 has no sample.

  on_ranks(4, [&](ProcessGroup& group) {
    nn::Sequential model = conv_net(0, true);
    convert_sync_batch_norm(model, group);
    DistributedDataParallel ddp(model, group, {.bucket_mb = 0});
    const Tensor shard = twelve_samples().slice(0, bounds[group.rank()], bounds[group.rank() + 1]);
    loss_of(ddp(shard), 4).backward();

    EXPECT_THAT(all_grads(model), Pointwise(FloatNear(2e-6), all_grads(whole)));
    for (const char* name : {"1.running_mean", "1.running_var"}) {
      EXPECT_THAT(model.state_dict().at(name).to_vector(),
                  Pointwise(FloatNear(1e-6), whole.state_dict().at(name).to_vector()));
    }
  });
}

}  // namespace
}  // namespace lockstep::dist
