#include "train/recipe.h"

#include <cmath>

namespace lockstep::train {
namespace {

constexpr int64_t epochs_between_lr_drops = 30;

nn::Schedule base_schedule(const Config& config, int64_t steps_per_epoch) {
  if (config.lr_schedule == "constant") return nn::constant_schedule(config.lr);
  if (config.lr_schedule == "step") {
    return nn::step_schedule(config.lr, epochs_between_lr_drops * steps_per_epoch);
  }
  return nn::cosine_schedule(config.lr, config.epochs * steps_per_epoch);
}

}  // namespace

Rng rng_for(const Config& config, Randomness purpose) {
  return Rng(config.seed).fork(static_cast<uint64_t>(purpose));
}

uint32_t sampler_seed(const Config& config) {
  return static_cast<uint32_t>(config.seed) * 1'000'003U;
}

std::unique_ptr<nn::Optimizer> make_optimizer(const Config& config, const nn::Module& model) {
  if (config.optimizer == "adam") {
    return std::make_unique<nn::Adam>(
        model.parameters(), nn::AdamOptions{.lr = config.lr, .weight_decay = config.weight_decay});
  }
  if (config.optimizer == "adamw") {
    return std::make_unique<nn::AdamW>(
        model.parameters(), nn::AdamWOptions{.lr = config.lr, .weight_decay = config.weight_decay});
  }
  return std::make_unique<nn::Sgd>(model.parameters(),
                                   nn::SgdOptions{.lr = config.lr,
                                                  .momentum = config.momentum.value_or(0),
                                                  .weight_decay = config.weight_decay,
                                                  .nesterov = config.nesterov});
}

nn::Schedule make_schedule(const Config& config, int64_t steps_per_epoch) {
  return nn::with_warmup(base_schedule(config, steps_per_epoch),
                         std::llround(config.warmup_epochs * static_cast<double>(steps_per_epoch)));
}

dist::DdpOptions ddp_options(const Config& config) {
  dist::DdpOptions options{.bucket_mb = config.bucket_mb, .virtual_ranks = config.virtual_ranks};
  if (config.sync == "naive") options.sync = dist::SyncMode::naive;
  if (config.sync == "bucketed") options.sync = dist::SyncMode::bucketed;
  return options;
}

}  // namespace lockstep::train
