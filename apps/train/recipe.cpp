#include "train/recipe.h"

#include <cmath>
#include <cstdio>

#include "lockstep/data/cifar.h"
#include "lockstep/data/download.h"
#include "lockstep/data/mnist.h"
#include "lockstep/internal/check.h"
#include "lockstep/nn/models.h"

namespace lockstep::train {
namespace {

constexpr int64_t epochs_between_lr_drops = 30;

template <typename Set>
Datasets load(data::DatasetName name, const Config& config) {
  if (config.download) {
    data::download(name, config.data, {.on_progress = [](const std::string& line) {
                     fmt::print(stderr, "{}\n", line);
                   }});
  }
  Datasets sets;
  if (!config.evaluate) sets.train = std::make_unique<Set>(config.data, data::Split::train);
  if (!config.no_validate) sets.validation = std::make_unique<Set>(config.data, data::Split::test);
  if (sets.train && sets.train->size() == 0) {
    internal::reject("the training set in {} has no samples", config.data);
  }
  return sets;
}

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

Datasets load_datasets(const Config& config) {
  using data::DatasetName;
  if (config.dataset == "cifar10") return load<data::Cifar10>(DatasetName::cifar10, config);
  if (config.dataset == "cifar100") return load<data::Cifar100>(DatasetName::cifar100, config);
  if (config.dataset == "mnist") return load<data::Mnist>(DatasetName::mnist, config);
  return load<data::FashionMnist>(DatasetName::fashion_mnist, config);
}

nn::Sequential make_model(const Config& config, const data::TensorDataset& dataset) {
  const int64_t classes = std::ssize(dataset.class_names());
  const int64_t channels = dataset.images().size(1);
  Rng rng = rng_for(config, Randomness::weights);
  if (config.arch == "lenet") {
    const auto input = channels == 1 ? nn::LenetInput::mnist : nn::LenetInput::cifar;
    return nn::lenet({.classes = classes, .input = input}, rng);
  }
  if (config.arch == "resnet20") {
    return nn::resnet20({.classes = classes, .in_channels = channels}, rng);
  }
  return nn::resnet18({.classes = classes, .stem = nn::Stem::cifar, .in_channels = channels}, rng);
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
