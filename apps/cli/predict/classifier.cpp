#include "predict/classifier.h"

#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/ops.h"

#include "train/networks.h"
#include "train/weights.h"

namespace lockstep::cli {
namespace {

/// By the weights of ITU-R BT.601, as Pillow does.
Tensor to_grey(const Tensor& picture) {
  const Tensor shares = Tensor::from<float>({0.299F, 0.587F, 0.114F}, {3, 1, 1});
  return (sum(picture * shares, {0}, true) + 0.5).to(DType::uint8);
}

train::Network network_of(const train::Weights& weights) {
  try {
    const train::Network network = train::recognize(weights.tensors);
    if (!weights.card && network.stem != nn::Stem::imagenet) {
      internal::reject("it is not an ImageNet model, and does not say how to prepare its pictures");
    }
    if (weights.card && std::ssize(weights.card->classes) != network.classes) {
      internal::reject("it names {} classes, but its head has {}", weights.card->classes.size(),
                       network.classes);
    }
    return network;
  } catch (const InputError& error) {
    internal::reject("cannot use {}: {}", weights.source, error.what());
  }
}

}  // namespace

Classifier::Classifier(const std::filesystem::path& path) {
  train::Weights weights = train::read_weights(path);
  const train::Network network = network_of(weights);
  card_ = weights.card.value_or(train::imagenet_card());
  while (std::ssize(card_.classes) < network.classes)
    card_.classes.push_back(std::to_string(card_.classes.size()));
  channels_ = network.channels;
  model_ = train::build(network, Rng());
  train::load_into(model_, network.arch, std::move(weights));
  model_.eval();
}

Tensor Classifier::logits(const Tensor& picture) {
  // By way of a loader, so that the numbers are those of validation.
  const data::TensorDataset one((channels_ == 1 ? to_grey(picture) : picture).unsqueeze(0),
                                Tensor::arange(1));
  const data::ValidationSampler sampler(1);
  data::Loader loader(
      one, sampler,
      {.workers = 0, .transform = card_.validation_transform(), .normalize = card_.normalization});
  data::Loader::Epoch batches = loader.epoch(0);
  const NoGrad no_grad;
  return model_(batches.begin()->images).value().select(0, 0);
}

}  // namespace lockstep::cli
