#include "train/trainer.h"

#include <algorithm>

#include "lockstep/autograd/autocast.h"
#include "lockstep/autograd/ops.h"
#include "lockstep/nn/loss.h"

#include "train/device.h"
#include "train/recipe.h"

namespace lockstep::train {
namespace {

data::Batch next_batch(data::Loader::Epoch& batches) {
  if (auto batch = batches.next()) return *batch;
  throw Error("the epoch has fewer batches than were planned");
}

}  // namespace

Trainer::Trainer(const Config& config, const Plan& plan, dist::DistributedDataParallel& model,
                 int shard, Reporter& reporter)
    : config_(config),
      plan_(plan),
      model_(model),
      reporter_(reporter),
      optimizer_(make_optimizer(config, model.module())),
      schedule_(make_schedule(config, plan.steps_per_epoch)),
      dropout_rng_(rng_for(config, Randomness::dropout).fork(shard)) {
  if (config.precision == "fp16") reporter.follow(scaler_.emplace(model.module(), *optimizer_));
}

void Trainer::train_epoch(data::Loader::Epoch batches) {
  for (int64_t left = plan_.samples_per_rank; left > 0 && !is_done();) {
    const int64_t samples = std::min(left, plan_.samples_per_step);
    train_step(batches, samples);
    left -= samples;
  }
}

void Trainer::train_step(data::Loader::Epoch& batches, int64_t samples) {
  const Autocast autocast(compute_type(config_));
  optimizer_->zero_grad();
  if (scaler_) scaler_->begin_step();
  for (int64_t done = 0, micro_batch = 0; done < samples; ++micro_batch) {
    const auto [images, labels] = next_batch(batches);
    const int64_t count = labels.size(0);
    done += count;

    model_.module().reseed(dropout_rng_.fork(step_).fork(micro_batch));
    const Variable loss =
        nn::cross_entropy(model_(images), labels, {.label_smoothing = config_.label_smoothing});
    Variable share = loss * (static_cast<double>(count) / static_cast<double>(samples));
    if (scaler_) share = scaler_->scale(share);
    if (done < samples) {
      const auto local_only = model_.no_sync();
      share.backward();
    } else {
      share.backward();
    }
    reporter_.batch_done(loss.value(), count);
  }
  update();
}

void Trainer::update() {
  if (scaler_) scaler_->unscale();
  if (config_.clip_grad_norm) nn::clip_grad_norm(optimizer_->parameters(), *config_.clip_grad_norm);
  optimizer_->set_lr(schedule_(step_++));
  scaler_ ? scaler_->step() : optimizer_->step();
  reporter_.step_done(optimizer_->lr());
}

}  // namespace lockstep::train
