#include "lockstep/dist/comm_hook.h"

#include <functional>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "lockstep/dist/ddp.h"
#include "lockstep/nn/layers.h"
#include "lockstep/nn/optimizers.h"
#include "lockstep/tensor/ops.h"

#include "dist/ranks.h"
#include "support/errors.h"

namespace lockstep::dist {
namespace {

using ::testing::ElementsAre;
using testing::on_ranks;

class ClampHook : public dist::CommHook {
 public:
  dist::Work run(const dist::GradBucket& bucket) override {
    bucket.buffer().copy_from(minimum(maximum(bucket.buffer(), -1), 1));
    return all_reduce_.run(bucket);
  }

 private:
  dist::AllReduceHook all_reduce_;
};

/// Rounds to plus or minus a common unit, and keeps each virtual rank's error for the next time. As
/// in PowerSGD, the second collective needs the result of the first.
class RoundingHook : public CommHook {
 public:
  Work run(const GradBucket& bucket) override {
    group_ = &bucket.group();
    Tensor& errors = errors_[fmt::format("error.{}", bucket.index())];
    if (!errors.defined())
      errors = Tensor::zeros({bucket.virtual_ranks(), bucket.buffer().numel()});
    errors.select(0, bucket.virtual_rank()) += bucket.buffer();

    Step& step = steps_[bucket.index()];
    step.buckets.push_back(bucket);
    const Tensor unit = mean(abs(errors.select(0, bucket.virtual_rank())));
    const Work has_unit = step.units.add(bucket, unit);
    if (!bucket.is_last_virtual_rank()) return {};

    return Work([&step, &errors, bucket, unit, has_unit] {
      has_unit.wait();
      Tensor others = Tensor::ones({bucket.virtual_ranks(), 1});
      Tensor rounded;
      for (const GradBucket& own : std::exchange(step.buckets, {})) {
        Tensor error = errors.select(0, own.virtual_rank());
        rounded = sign(error) * unit;
        error -= rounded;
        step.rounded.add(own, rounded).wait();
        others.select(0, own.virtual_rank()).fill(0);
      }
      errors -= errors * others;  // Those that a resume brought along.
      bucket.buffer().copy_from(rounded);
    });
  }

  StateDict state_dict() const override {
    StateDict state;
    for (const auto& [name, errors] : errors_) {
      group_->all_reduce(state[name] = errors.clone()).wait();  // One rank has each row.
    }
    return state;
  }

  void load_state_dict(const StateDict& state) override {
    for (const auto& [name, errors] : state) errors_[name] = errors.clone();
  }

 private:
  struct Step {
    std::vector<GradBucket> buckets;
    VirtualRankAverage units;
    VirtualRankAverage rounded;
  };

  ProcessGroup* group_ = nullptr;
  StateDict errors_;
  std::map<int, Step> steps_;
};

struct FunctionHook : CommHook {
  explicit FunctionHook(std::function<Work(const GradBucket&)> what) : action(std::move(what)) {}
  Work run(const GradBucket& bucket) override { return action(bucket); }
  std::function<Work(const GradBucket&)> action;
};

nn::Sequential two_layers() {
  Rng rng(3);
  return nn::Sequential{nn::Linear({.in = 4, .out = 50}, rng),
                        nn::Linear({.in = 50, .out = 2}, rng)};
}

struct Snapshot {
  StateDict model;
  StateDict hook;
};

/// Trains five virtual ranks with a RoundingHook from step `begin` to before `end`.
Snapshot train_rounded(int ranks, SyncMode mode, int begin, int end, const Snapshot& start = {}) {
  Snapshot result;
  on_ranks(ranks, [&](ProcessGroup& group) {
    nn::Sequential model = two_layers();
    if (begin > 0) model.load_state_dict(start.model);
    DistributedDataParallel ddp(model, group, {mode, 0, 5});
    const auto hook = std::make_shared<RoundingHook>();
    hook->load_state_dict(start.hook);
    ddp.register_comm_hook(hook);
    nn::Sgd sgd(model.parameters(), {.lr = 0.1});
    for (int step = begin; step < end; ++step) {
      sgd.zero_grad();
      for (const int shard : ddp.own_virtual_ranks()) {
        Rng rng = Rng(step).fork(shard);
        ddp.track(mean(tanh(model(randn({3, 4}, rng))))).backward();
      }
      sgd.step();
    }
    const StateDict state = hook->state_dict();
    check_replicas(model, group);
    if (group.rank() == 0) result = {model.state_dict(), state};
  });
  return result;
}

TEST(CommHook, WithStateAndTwoCollectivesKeepsItsBitsOnAnyWorldSizeAndAcrossAResume) {
  const auto weights = [](const Snapshot& run) { return encode_safetensors({run.model}); };
  const std::string expected = weights(train_rounded(5, SyncMode::overlap, 0, 4));
  EXPECT_TRUE(weights(train_rounded(1, SyncMode::overlap, 0, 4)) == expected);
  EXPECT_TRUE(weights(train_rounded(4, SyncMode::naive, 0, 4)) == expected);

  const Snapshot half = train_rounded(3, SyncMode::bucketed, 0, 2);
  EXPECT_TRUE(weights(train_rounded(2, SyncMode::overlap, 2, 4, half)) == expected);
  EXPECT_FALSE(weights(train_rounded(2, SyncMode::overlap, 2, 4, {half.model, {}})) == expected);
}

TEST(CommHook, GetsEachVirtualRanksOwnGradientsWithTheirShapes) {
  on_ranks(2, [](ProcessGroup& group) {
    Rng rng;
    nn::Linear model({.in = 3, .out = 2}, rng);
    DistributedDataParallel ddp(model, group, {.bucket_mb = 0, .virtual_ranks = 3});
    AllReduceHook average;
    std::vector<std::string> calls;
    ddp.register_comm_hook(std::make_shared<FunctionHook>([&](const GradBucket& bucket) {
      const Tensor& grad = bucket.gradients().at(0);
      EXPECT_TRUE(grad.shares_storage_with(bucket.buffer()));
      calls.push_back(fmt::format(
          "{}/{}{} {}{}: {} {}x{} = {:g}", bucket.virtual_rank(), bucket.virtual_ranks(),
          bucket.is_last_virtual_rank() ? "." : "", bucket.index(), bucket.is_last() ? "." : "",
          bucket.parameters().at(0).name, grad.size(0), grad.numel() / 2, mean(grad).item()));
      return average.run(bucket);
    }));
    for (const int shard : ddp.own_virtual_ranks())
      sum(ddp(Tensor::full({1, 3}, 10 * shard))).backward();

    if (group.rank() == 0) {
      EXPECT_THAT(calls, ElementsAre("0/3. 0: bias 2x1 = 1", "0/3. 1.: weight 2x3 = 0"));
    } else {
      EXPECT_THAT(calls, ElementsAre("1/3 0: bias 2x1 = 1", "1/3 1.: weight 2x3 = 10",
                                     "2/3. 0: bias 2x1 = 1", "2/3. 1.: weight 2x3 = 20"));
    }
    EXPECT_THAT(model.parameters()[0].grad().to_vector(), ::testing::Each(10));
  });
}

TEST(CommHook, ClampsEachVirtualRankBeforeTheAverage) {
  on_ranks(2, [](ProcessGroup& group) {
    Rng rng;
    nn::Linear model({.in = 1, .out = 1}, rng);
    DistributedDataParallel ddp(model, group, {.virtual_ranks = 4});
    ddp.register_comm_hook(std::make_shared<ClampHook>());
    const std::vector<float> inputs = {-8, 0.5, 3, 20};
    for (const int shard : ddp.own_virtual_ranks())
      sum(ddp(Tensor::full({1, 1}, inputs[shard]))).backward();
    EXPECT_EQ(model.parameters()[0].grad().item(), (-1 + 0.5 + 1 + 1) / 4);
  });
}

TEST(CommHook, CannotChangeWhichParametersCountAsUsed) {
  on_ranks(2, [](ProcessGroup& group) {
    nn::Sequential model = two_layers();
    const std::vector<Variable> parameters = model.parameters();
    DistributedDataParallel ddp(model, group);
    ddp.register_comm_hook(std::make_shared<FunctionHook>([](const GradBucket& bucket) {
      bucket.buffer().fill(7);
      return Work();
    }));
    ddp.track(sum(parameters[group.rank()])).backward();
    for (const int used : {0, 1}) EXPECT_EQ(mean(parameters[used].grad()).item(), 7);
    for (const int unused : {2, 3}) EXPECT_FALSE(parameters[unused].grad().defined());
  });
}

TEST(CommHook, MisuseIsRefused) {
  on_ranks(1, [](ProcessGroup& group) {
    const auto step_with = [&](const std::function<Tensor(const GradBucket&)>& term_of) {
      nn::Sequential model = two_layers();
      DistributedDataParallel ddp(model, group, {.virtual_ranks = 2});
      VirtualRankAverage average;
      ddp.register_comm_hook(std::make_shared<FunctionHook>([&](const GradBucket& bucket) {
        const Tensor term = term_of(bucket);
        return term.defined() ? average.add(bucket, term) : Work();
      }));
      for (int shard = 0; shard < 2; ++shard) sum(ddp(Tensor::ones({1, 4}))).backward();
    };
    EXPECT_REFUSED(step_with([](const GradBucket& bucket) {
                     return bucket.is_last_virtual_rank() ? bucket.buffer() : Tensor();
                   }),
                   "expected the term of virtual rank 0, but got that of 1");
    EXPECT_REFUSED(step_with([](const GradBucket& bucket) {
                     return Tensor::ones({2 - bucket.virtual_rank()});
                   }),
                   "expected float32[2]", "but got float32[1]");
    EXPECT_REFUSED(step_with([](const GradBucket&) { return Tensor::arange(2); }),
                   "dense floating-point");

    nn::Sequential model = two_layers();
    DistributedDataParallel ddp(model, group, {.virtual_ranks = 2});
    EXPECT_REFUSED(ddp.register_comm_hook(nullptr), "the hook is null");
    sum(ddp(Tensor::ones({1, 4}))).backward();
    EXPECT_REFUSED(ddp.register_comm_hook(std::make_shared<ClampHook>()), "between steps");
    EXPECT_REFUSED(AllReduceHook().load_state_dict({{"error.0", Tensor::ones({1})}}),
                   "has no state, but got error.0");
  });
}

}  // namespace
}  // namespace lockstep::dist
