#include <barrier>

#include <gtest/gtest.h>

#include "lockstep/autograd/autocast.h"
#include "lockstep/data/loader.h"
#include "lockstep/dist/ddp.h"
#include "lockstep/dist/metrics.h"
#include "lockstep/dist/sync_batch_norm.h"
#include "lockstep/nn/loss.h"
#include "lockstep/nn/loss_scaler.h"
#include "lockstep/tensor/ops.h"

#include "cuda/portable/helpers.h"
#include "dist/ranks.h"
#include "stand_in/control.h"

namespace lockstep::testing {
namespace {

/// Has all that a step of the trainer can have.
class Learner {
 public:
  explicit Learner(dist::ProcessGroup& group)
      : network_(small_network(group.device())),
        ddp_(network_, group, {.bucket_mb = 1e-4}),
        adam_(network_.parameters()),
        scaler_(network_, adam_) {
    dist::convert_sync_batch_norm(network_, group);
  }

  void step(const data::Batch& batch) {
    const Autocast autocast(DType::float16);
    adam_.zero_grad();
    scaler_.begin_step();
    const Variable loss = nn::cross_entropy(ddp_(batch.images), batch.labels);
    scaler_.scale(loss).backward();
    scaler_.unscale();
    nn::clip_grad_norm(network_.parameters(), 1);
    adam_.set_lr(adam_.lr() * 0.9);
    scaler_.step();
    mean_loss.add(loss.value(), batch.labels.size(0));
  }

  dist::RunningMean mean_loss;

 private:
  nn::Sequential network_;
  dist::DistributedDataParallel ddp_;
  nn::Adam adam_;
  nn::LossScaler scaler_;
};

TEST(WarmStep, AllocatesNothingAndNeverWaits) {
  constexpr int ranks = 3;
  Rng rng;
  const data::TensorDataset pictures((rand({120, 3, 8, 8}, rng) * 256).to(DType::uint8),
                                     (rand({120}, rng) * 5).to(DType::int64));
  std::barrier together(ranks);
  const auto train = [&](dist::ProcessGroup& group) {
    const data::DistributedSampler sampler(120, {.rank = group.rank(), .world_size = ranks});
    data::Loader loader(pictures, sampler, {.batch_size = 4, .device = group.device()});
    Learner learner(group);
    for (int step = 0; const data::Batch& batch : loader.epoch(0)) {
      learner.step(batch);
      if (++step > 1) continue;
      together.arrive_and_wait();
      stand_in::reset_counters();
      together.arrive_and_wait();
    }
    const stand_in::Counters warm = stand_in::counters();
    EXPECT_EQ(warm.device_allocations + warm.pinned_allocations + warm.convolution_plans, 0);
    EXPECT_EQ(warm.gemms_without_workspace, 0);
    EXPECT_EQ(warm.host_waits + warm.event_queries, 0);
    EXPECT_GE(warm.convolutions, 2 * 9);
    EXPECT_GT(warm.nccl_sends, 0);

    EXPECT_GT(learner.mean_loss.reduce(group), 0);
    EXPECT_GT(stand_in::counters().host_waits, 0);
  };
  on_ranks(ranks, train, {.device = dist::DeviceChoice::cuda, .backend = dist::Backend::nccl});
}

TEST(WarmStep, UpdatesAllParametersInOneLaunch) {
  nn::Sequential network = small_network(gpu);
  nn::Sgd sgd(network.parameters(), {.momentum = 0.9});
  sum(network(Tensor::ones({2, 3, 8, 8}, {.device = gpu}))).backward();
  sgd.step();
  stand_in::reset_counters();
  sgd.step();
  EXPECT_EQ(stand_in::counters().kernel_launches, 1);
}

}  // namespace
}  // namespace lockstep::testing
