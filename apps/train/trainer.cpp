#include "train/trainer.h"

#include <algorithm>

#include "lockstep/autograd/autocast.h"
#include "lockstep/autograd/ops.h"
#include "lockstep/nn/loss.h"

#include "train/device.h"
#include "train/recipe.h"

namespace lockstep::train {

using dist::Activity;

Trainer::Trainer(const Config& config, const Plan& plan, dist::DistributedDataParallel& model,
                 dist::Tracer& tracer, Reporter& reporter)
    : config_(config),
      plan_(plan),
      model_(model),
      tracer_(tracer),
      reporter_(reporter),
      optimizer_(make_optimizer(config, model.module())),
      schedule_(make_schedule(config, plan.steps_per_epoch)) {
  if (config.precision == "fp16") reporter.follow(scaler_.emplace(model.module(), *optimizer_));
}

double Trainer::step(int64_t number, std::deque<Shard>& shards) {
  const int64_t used = number % plan_.steps_per_epoch * plan_.samples_per_step;
  const int64_t samples = std::min(plan_.samples_per_step, plan_.samples_per_shard - used);
  const Rng dropout = rng_for(config_, Randomness::dropout).fork(number);

  optimizer_->zero_grad();
  if (scaler_) scaler_->begin_step();
  for (Shard& shard : shards) play(shard, samples, dropout.fork(shard.number()));
  tracer_.run(Activity::optimizer, [&] { update(schedule_(number)); });
  return optimizer_->lr();
}

/// One virtual rank's part of a step: a batch, or with --accumulate several.
void Trainer::play(Shard& shard, int64_t samples, const Rng& rng) {
  const Autocast autocast(compute_type(config_));
  for (int64_t done = 0, micro_batch = 0; done < samples; ++micro_batch) {
    const data::Batch batch = tracer_.run(Activity::data, [&] { return shard.next_batch(); });
    const int64_t count = batch.labels.size(0);
    done += count;

    model_.module().reseed(rng.fork(micro_batch));
    const Variable loss = tracer_.run(Activity::forward, [&] {
      return nn::cross_entropy(model_(batch.images), batch.labels,
                               {.label_smoothing = config_.label_smoothing});
    });
    Variable share = loss * (static_cast<double>(count) / static_cast<double>(samples));
    if (scaler_) share = scaler_->scale(share);
    if (done < samples) {
      const auto local_only = model_.no_sync();
      tracer_.backward(share);
    } else {
      tracer_.backward(share);
    }
    reporter_.batch_done(shard.number(), loss.value(), count);
  }
}

void Trainer::update(double lr) {
  if (scaler_) scaler_->unscale();
  if (config_.clip_grad_norm) nn::clip_grad_norm(optimizer_->parameters(), *config_.clip_grad_norm);
  optimizer_->set_lr(lr);
  scaler_ ? scaler_->step() : optimizer_->step();
}

void Trainer::save_to(Checkpoint& checkpoint) const {
  checkpoint.optimizer = optimizer_->state_dict();
  if (scaler_) checkpoint.scaler = scaler_->state_dict();
}

void Trainer::load_from(const Checkpoint& checkpoint) {
  optimizer_->load_state_dict(checkpoint.optimizer);
  if (scaler_) scaler_->load_state_dict(checkpoint.scaler);
}

}  // namespace lockstep::train
