#include "predict/classifier.h"

#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/ops.h"
#include "lockstep/train/checkpoint.h"

#include "vision/architectures.h"

namespace lockstep::cli {
namespace {

/// By the weights of ITU-R BT.601, as Pillow does.
Tensor to_grey(const Tensor& picture) {
  const Tensor shares = Tensor::from<float>({0.299F, 0.587F, 0.114F}, {3, 1, 1});
  return (sum(picture * shares, {0}, true) + 0.5).to(DType::uint8);
}

auto network_of(const train::Weights& weights, const std::optional<vision::ModelCard>& card) {
  try {
    const auto network = vision::recognize(weights.tensors);
    const vision::NetworkShape& shape = network.second;
    if (!card && shape.stem != nn::Stem::imagenet)
      internal::reject("it is not an ImageNet model, and does not say how to prepare its pictures");
    if (card && std::ssize(card->classes) != shape.classes) {
      internal::reject("it names {} classes, but its head has {}", card->classes.size(),
                       shape.classes);
    }
    return network;
  } catch (const InputError& error) {
    internal::reject("cannot use {}: {}", weights.source, error.what());
  }
}

}  // namespace

Classifier::Classifier(const std::filesystem::path& path) {
  train::Weights weights = train::read_weights(path);
  vision::unwrap_features(weights);
  const std::optional<vision::ModelCard> stored = vision::card_of(weights);
  const auto [arch, shape] = network_of(weights, stored);
  card_ = stored.value_or(vision::imagenet_card());
  while (std::ssize(card_.classes) < shape.classes)
    card_.classes.push_back(std::to_string(card_.classes.size()));
  channels_ = shape.channels;
  Rng rng;
  model_ = arch.build(shape, rng);
  train::load_weights(model_, std::move(weights), arch.name);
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
