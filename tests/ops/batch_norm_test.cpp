#include <barrier>
#include <cmath>
#include <future>
#include <memory>

#include "lockstep/autograd/image_ops.h"
#include "lockstep/autograd/ops.h"
#include "lockstep/tensor/ops.h"

#include "ops/harness.h"
#include "ops/image_reference.h"

namespace lockstep::testing {
namespace {

using reference::Moments;
using reference::Normalisation;

constexpr int batch_norm_trials = 48;
constexpr double batch_norm_tolerance = 1e-5;

/// N,C,H,W or N,C, with at least three values in each channel.
Sizes random_batch(Trial& trial) {
  const int64_t channels = trial.one_of({1, 3, 8, 16, 17, 70});
  if (trial.between(0, 2) == 0) return {trial.one_of({3, 5, 37}), channels};
  return {trial.one_of({1, 2, 5}), channels, trial.between(1, 5), trial.between(3, 6)};
}

Arrays random_inputs(Trial& trial, const Sizes& sizes, bool with_residual) {
  Arrays inputs{trial.uniform(sizes, -2, 4), trial.uniform({sizes[1]}, -2, 2),
                trial.uniform({sizes[1]})};
  if (with_residual) inputs.push_back(trial.uniform(sizes));
  return inputs;
}

Moments random_moments(Trial& trial, int64_t channels) {
  return {trial.uniform({channels}), trial.uniform({channels}, 0.5, 2)};
}

ChannelMoments upload_moments(const Moments& moments) {
  return {upload(moments.mean), upload(moments.variance)};
}

void expect_moments(const ChannelMoments& actual, const Moments& expected) {
  EXPECT_EQ(actual.mean.dtype(), DType::float32);
  EXPECT_EQ(actual.variance.dtype(), DType::float32);
  EXPECT_TRUE(is_close(actual.mean, expected.mean));
  EXPECT_TRUE(is_close(actual.variance, expected.variance));
}

/// The running moments after a step of training on `input`.
Moments moved_towards(const Moments& running, const Array& input, double momentum) {
  const Moments batch = reference::channel_moments(input);
  const double count = static_cast<double>(input.numel()) / static_cast<double>(input.sizes[1]);
  const auto blend = [&](double correction) {
    return
        [=](double old, double now) { return (1 - momentum) * old + momentum * correction * now; };
  };
  return {reference::apply(running.mean, batch.mean, blend(1)),
          reference::apply(running.variance, batch.variance, blend(count / (count - 1)))};
}

/// Sends no gradient to where rounding decides on which side of the ReLU a value falls.
Outcome expected_outcome(Trial& trial, const Arrays& inputs, const Normalisation& how) {
  Array upstream = trial.uniform(inputs[0].sizes);
  const Array before_relu =
      reference::batch_norm(inputs, {how.fixed, how.epsilon}, upstream).result;
  for (int64_t i = 0; i < upstream.numel(); ++i) {
    if (std::abs(before_relu[i]) < 1e-3) upstream[i] = 0;
  }
  return reference::batch_norm(inputs, how, upstream);
}

void check_fused(Trial& trial, const Arrays& inputs, const Normalisation& how) {
  SCOPED_TRACE(how.relu ? "with relu" : "without relu");
  const ChannelMoments running = how.fixed ? upload_moments(*how.fixed) : ChannelMoments{};
  const auto normalise = [&](const Variables& x) {
    return batch_norm(x[0], x[1], x[2], running,
                      {.training = how.fixed == nullptr,
                       .epsilon = how.epsilon,
                       .residual = x.size() == 4 ? x[3] : Variable(),
                       .relu = how.relu});
  };
  trial.check({.on_variables = normalise}, inputs, expected_outcome(trial, inputs, how));
  if (how.fixed) expect_moments(running, *how.fixed);
}

TEST(BatchNorm, TheReferenceGradientsAgreeWithCentralDifferences) {
  Trial trial(0);
  const Arrays inputs = random_inputs(trial, {2, 3, 2, 2}, true);
  const Moments moments = random_moments(trial, 3);
  for (const Normalisation& how : {Normalisation{.relu = true}, Normalisation{.fixed = &moments}}) {
    const Outcome written = expected_outcome(trial, inputs, how);
    const Outcome measured = reference::differentiate(
        [&](const Arrays& x) { return reference::batch_norm(x, how, written.upstream).result; },
        inputs, written.upstream);
    for (size_t i = 0; i < inputs.size(); ++i) {
      EXPECT_TRUE(is_close(upload(written.gradients[i]), measured.gradients[i]));
    }
  }
}

TEST(BatchNorm, OfTensorsByTheirChannelMoments) {
  for_each_trial(batch_norm_trials, [](Trial& trial) {
    const Arrays inputs = random_inputs(trial, random_batch(trial), false);
    const Tensor input = trial.place(inputs[0]);
    const Array expected = expected_outcome(trial, inputs, {.epsilon = 0.01}).result;
    with_each_kernel_set([&] {
      const ChannelMoments moments = channel_moments(input);
      expect_moments(moments, reference::channel_moments(inputs[0]));
      const Tensor result = batch_norm(input, moments, trial.place(inputs[1], DType::float32),
                                       trial.place(inputs[2], DType::float32), 0.01);
      EXPECT_EQ(result.dtype(), trial.dtype);
      EXPECT_TRUE(is_close(result, expected, batch_norm_tolerance));
      EXPECT_TRUE(
          result.is_contiguous(input.ndim() == 4 ? Layout::channels_last : Layout::row_major));
    });
  });
}

TEST(BatchNorm, InTraining) {
  for_each_trial(batch_norm_trials, [](Trial& trial) {
    trial.tolerance = batch_norm_tolerance;
    const Sizes sizes = random_batch(trial);
    const Arrays inputs = random_inputs(trial, sizes, trial.coin());
    check_fused(trial, inputs, {.epsilon = trial.coin() ? 1e-5 : 0.1, .relu = trial.coin()});
  });
}

TEST(BatchNorm, InEvaluationUsesTheRunningMomentsAndLeavesThem) {
  for_each_trial(batch_norm_trials, [](Trial& trial) {
    trial.tolerance = batch_norm_tolerance;
    Sizes sizes = random_batch(trial);
    sizes[0] = trial.one_of({0, 1, sizes[0], sizes[0]});
    const Moments running = random_moments(trial, sizes[1]);
    const Arrays inputs = random_inputs(trial, sizes, trial.coin());
    check_fused(trial, inputs, {.fixed = &running, .relu = trial.coin()});
  });
}

TEST(BatchNorm, OfALargeBatch) {
  Trial trial(0);
  trial.tolerance = batch_norm_tolerance;
  check_fused(trial, random_inputs(trial, {37, 19, 13, 11}, true), {.relu = true});
}

TEST(BatchNorm, OfBatchesThatManyBlocksShare) {
  // Narrow and wide ones that fill no block, and one so long that the blocks take several turns.
  const std::vector<Sizes> batches = {{2100, 8}, {5, 72, 11, 11}, {270, 264}, {16500, 33}};
  for_each_trial(static_cast<int>(batches.size()), [&, next = 0](Trial& trial) mutable {
    trial.tolerance = batch_norm_tolerance;
    const Arrays inputs = random_inputs(trial, batches[next], next % 2 == 0);
    ++next;
    const Outcome expected = expected_outcome(trial, inputs, {.relu = true});
    Variables x;
    for (const Array& input : inputs) x.push_back(Variable::parameter(upload(input, trial.dtype)));
    const Variable result = batch_norm(
        x[0], x[1], x[2], {}, {.residual = x.size() == 4 ? x[3] : Variable(), .relu = true});
    result.backward({.gradient = upload(expected.upstream)});
    EXPECT_TRUE(is_close(result.value(), expected.result, batch_norm_tolerance));
    for (size_t i = 0; i < x.size(); ++i)
      EXPECT_TRUE(is_close(x[i].grad(), expected.gradients[i], batch_norm_tolerance)) << i;
  });
}

TEST(BatchNorm, WhoseResultHasSeveralUsers) {
  for_each_trial(24, [](Trial& trial) {
    trial.tolerance = batch_norm_tolerance;
    const Sizes sizes = random_batch(trial);
    const Arrays inputs = random_inputs(trial, sizes, trial.coin());
    const bool relu = trial.coin();
    const bool has_three = trial.coin();
    // The shares add up to one.
    const auto in_shares = [&](const Variables& x) {
      const Variable y = batch_norm(x[0], x[1], x[2], {},
                                    {.residual = x.size() == 4 ? x[3] : Variable(), .relu = relu});
      const Variable first = y * 2;
      const Variable second = -y;
      if (!has_three) return first + second;
      const Variable third = y * 2;
      return (first + second) * 0.5 + third * 0.25;
    };
    trial.check({.on_variables = in_shares}, inputs,
                expected_outcome(trial, inputs, {.relu = relu}));
  });
}

TEST(BatchNorm, MovesTheRunningMomentsTowardsTheUnbiasedOnes) {
  for_each_trial(batch_norm_trials, [](Trial& trial) {
    const Arrays x = random_inputs(trial, random_batch(trial), false);
    const Moments before = random_moments(trial, x[1].numel());
    const double momentum = static_cast<double>(trial.one_of({0, 1, 3, 10})) / 10;
    const ChannelMoments running{trial.place(before.mean, DType::float32),
                                 trial.place(before.variance, DType::float32)};
    batch_norm(Variable(trial.place(x[0])), upload(x[1]), upload(x[2]), running,
               {.momentum = momentum});
    expect_moments(running, moved_towards(before, x[0], momentum));
  });
}

TEST(BatchNorm, KeepsASmallVarianceBesideALargeMean) {
  Trial trial(0);
  Arrays inputs = random_inputs(trial, {16, 19, 12, 12}, false);
  inputs[0] = trial.uniform(inputs[0].sizes, 999.9, 1000.1);
  const Array variance = reference::channel_moments(inputs[0]).variance;
  with_each_kernel_set([&] {
    const Tensor ratio = channel_moments(upload(inputs[0])).variance / upload(variance);
    EXPECT_TRUE(is_close(ratio, reference::expand({{}, {1}}, {19}), 1e-4));
  });
  // Merely rounding the mean to float32 moves it by up to 5e-4 standard deviations.
  trial.tolerance = 2e-3;
  check_fused(trial, inputs, {});
}

TEST(BatchNorm, OfAConstantChannelGivesItsBias) {
  const Tensor input = Tensor::full({5, 2, 7, 7}, 0.3, {.device = device()});
  const ChannelMoments moments = channel_moments(input);
  EXPECT_GE(min(moments.variance).item(), 0);
  const Tensor result = batch_norm(input, moments, upload({{2}, {1, 1}}), upload({{2}, {3, -2}}));
  EXPECT_TRUE(is_close(result, reference::expand({{2, 1, 1}, {3, -2}}, {5, 2, 7, 7}),
                       batch_norm_tolerance));
}

TEST(BatchNorm, KeepsANanInsideItsChannelEvenThroughRelu) {
  Trial trial(0);
  Arrays x = random_inputs(trial, {3, 17, 2, 2}, false);
  x[0][9] = not_a_number;
  const Array expected = expected_outcome(trial, x, {.relu = true}).result;
  with_each_kernel_set([&] {
    const Variable result =
        batch_norm(Variable(upload(x[0])), upload(x[1]), upload(x[2]), {}, {.relu = true});
    EXPECT_TRUE(is_close(result.value(), expected, batch_norm_tolerance));
  });
}

/// Where threads that each hold a part of a batch meet.
struct Meeting {
  explicit Meeting(int64_t holders) : offers(holders), barrier(holders) {}

  Tensors offers;
  std::barrier<> barrier;
};

class ThreadPeers : public BatchPeers {
 public:
  ThreadPeers(Meeting& meeting, int64_t rank) : meeting_(meeting), rank_(rank) {}
  /// So that the others do not wait for ever for a thread that has failed.
  ~ThreadPeers() override { meeting_.barrier.arrive_and_drop(); }

  Tensor gather(const Tensor& local) override {
    meeting_.offers[rank_] = local.unsqueeze(0).clone();
    meeting_.barrier.arrive_and_wait();
    Tensor stacked = cat(meeting_.offers);
    meeting_.barrier.arrive_and_wait();
    return stacked;
  }

 private:
  Meeting& meeting_;
  int64_t rank_;
};

/// Holder r takes the samples from cuts[r] to cuts[r + 1].
void check_spread_batch(const Sizes& sizes, const Sizes& cuts) {
  Trial trial(0);
  const Arrays inputs = random_inputs(trial, sizes, true);
  const Moments before = random_moments(trial, sizes[1]);
  const Outcome expected = expected_outcome(trial, inputs, {.relu = true});
  Meeting meeting(std::ssize(cuts) - 1);

  const auto hold_part = [&](int64_t rank) {
    const auto part = [&](const Array& whole) {
      return reference::slice(whole, 0, cuts[rank], cuts[rank + 1]);
    };
    Variables x;
    for (const Array& input : {part(inputs[0]), inputs[1], inputs[2], part(inputs[3])}) {
      x.push_back(Variable::parameter(upload(input)));
    }
    const ChannelMoments running = upload_moments(before);
    const Variable result = batch_norm(
        x[0], x[1], x[2], running,
        {.residual = x[3], .relu = true, .peers = std::make_shared<ThreadPeers>(meeting, rank)});
    result.backward({.gradient = upload(part(expected.upstream))});
    EXPECT_TRUE(is_close(result.value(), part(expected.result), batch_norm_tolerance));
    EXPECT_TRUE(is_close(x[0].grad(), part(expected.gradients[0]), batch_norm_tolerance));
    EXPECT_TRUE(is_close(x[3].grad(), part(expected.gradients[3]), batch_norm_tolerance));
    expect_moments(running, moved_towards(before, inputs[0], 0.1));
    return cat({x[1].grad(), x[2].grad()});
  };
  std::vector<std::future<Tensor>> holders;
  for (int64_t rank = 0; rank + 1 < std::ssize(cuts); ++rank) {
    holders.push_back(std::async(std::launch::async, hold_part, rank));
  }

  // Each holder has the parameter gradients of its own samples.
  Tensor total = upload(Array::zeros({2 * sizes[1]}));
  for (auto& holder : holders) total += holder.get();
  EXPECT_TRUE(is_close(total, reference::cat({expected.gradients[1], expected.gradients[2]}, 0),
                       batch_norm_tolerance));
}

TEST(BatchNorm, OverPeersEqualsTheWholeBatch) {
  with_each_kernel_set([] {
    check_spread_batch({4, 3, 2, 3}, {0, 4});
    check_spread_batch({9, 17, 3, 3}, {0, 5, 6, 9});
  });
}

TEST(BatchNorm, OverPeersThatHoldOneValueOrNone) {
  check_spread_batch({3, 5}, {0, 1, 2, 3});
  check_spread_batch({4, 5, 2, 2}, {0, 0, 3, 3, 4});
}

}  // namespace
}  // namespace lockstep::testing
