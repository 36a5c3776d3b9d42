#include <algorithm>
#include <cmath>
#include <iostream>

#include "lockstep/data/picture_file.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"
#include "lockstep/tensor/ops.h"

#include "commands.h"
#include "logging/json.h"
#include "vision/architectures.h"
#include "vision/class_list.h"
#include "vision/model_card.h"

namespace lockstep::cli {
namespace {

/// A model from a file, with all that it takes to show it a picture.
struct Classifier {
  nn::Sequential model;
  vision::ModelCard card;  ///< Its classes are numbers, if the file has no names.
  int64_t channels;
};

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

Classifier read_classifier(const std::string& path) {
  train::Weights weights = train::read_weights(path);
  vision::unwrap_features(weights);
  const std::optional<vision::ModelCard> stored = vision::card_of(weights);
  const auto [arch, shape] = network_of(weights, stored);
  vision::ModelCard card = stored.value_or(vision::imagenet_card());
  while (std::ssize(card.classes) < shape.classes)
    card.classes.push_back(std::to_string(card.classes.size()));
  Rng rng;
  nn::Sequential model = arch.build(shape, rng);
  train::load_weights(model, std::move(weights), arch.name);
  model.eval();
  return {std::move(model), card, shape.channels};
}

/// Of a uint8 RGB picture of any size.
Tensor logits_of(Classifier& classifier, const Tensor& picture) {
  auto& [model, card, channels] = classifier;
  // By way of a loader, so that the numbers are those of validation.
  const data::TensorDataset one((channels == 1 ? to_grey(picture) : picture).unsqueeze(0),
                                Tensor::arange(1));
  const data::ValidationSampler sampler(1);
  data::Loader loader(
      one, sampler,
      {.workers = 0, .transform = card.validation_transform(), .normalize = card.normalization});
  data::Loader::Epoch batches = loader.epoch(0);
  const NoGrad no_grad;
  return model(batches.begin()->images).value().select(0, 0);
}

std::vector<std::string> read_class_names(const std::string& path, size_t expected) {
  std::vector<std::string> names = vision::read_class_list(path);
  if (names.size() != expected) {
    internal::reject("{} has {} names, one to a line, but the model has {} classes", path,
                     names.size(), expected);
  }
  return names;
}

train::Json best_guesses(const Tensor& logits, const std::vector<std::string>& names,
                         size_t count) {
  const std::vector<float> scores = logits.to_vector();
  const std::vector<float> probabilities = softmax(logits, 0).to_vector();
  internal::require(std::isfinite(probabilities[0]), "the model's output is not finite");
  std::vector<int64_t> labels = Tensor::arange(logits.numel()).to_vector<int64_t>();
  std::ranges::sort(labels, {}, [&](int64_t label) { return std::pair(-scores[label], label); });
  labels.resize(std::min(count, labels.size()));
  train::Json guesses;
  for (const int64_t label : labels) {
    guesses.push_back({{"class", names[label]},
                       {"label", label},
                       {"probability", probabilities[label]},
                       {"logit", scores[label]}});
  }
  return guesses;
}

std::string as_table(const std::string& path, const train::Json& guesses) {
  std::string text = internal::escape_controls(path);
  for (const train::Json& guess : guesses) {
    text += fmt::format("\n  {:5.1f}%  {}", 100 * guess.at("probability").get<float>(),
                        internal::escape_controls(guess.at("class").get<std::string>()));
  }
  return text;
}

}  // namespace

train::Outcome predict(const PredictOptions& options) {
  Classifier classifier = read_classifier(options.model);
  std::vector<std::string>& names = classifier.card.classes;
  if (!options.classes_file.empty()) names = read_class_names(options.classes_file, names.size());
  const bool turns_photos = options.exif_orientation || classifier.card.exif_orientation;
  train::Outcome outcome;
  for (const std::string& path : options.pictures) {
    try {
      const Tensor picture = data::read_picture(path, {.exif_orientation = turns_photos});
      const train::Json top = best_guesses(logits_of(classifier, picture), names, options.top);
      const std::string text =
          options.json ? train::as_text({{"path", path}, {"top", top}}) : as_table(path, top);
      std::cout << text + "\n" << std::flush;
    } catch (const data::BadPicture& error) {
      if (outcome.status != 0) std::cerr << "lockstep: " + outcome.cause + "\n";
      outcome = {.status = train::status_bad_input, .cause = error.what()};
    }
  }
  return outcome;
}

}  // namespace lockstep::cli
