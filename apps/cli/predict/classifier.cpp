#include "predict/classifier.h"

#include <filesystem>

#include "lockstep/internal/check.h"
#include "lockstep/internal/files.h"

#include "logging/run_folder.h"
#include "predict/warnings.h"
#include "vision/architectures.h"
#include "vision/class_list.h"
#include "vision/flags.h"

namespace lockstep::cli {
namespace {

namespace fs = std::filesystem;
using internal::reject;

auto network_of(const train::Weights& weights, const std::optional<vision::ModelCard>& card) {
  try {
    const auto network = vision::recognize(weights.tensors);
    const vision::NetworkShape& shape = network.second;
    if (!card && shape.stem != nn::Stem::imagenet)
      reject("it is not an ImageNet model, and does not say how to prepare its pictures");
    if (card && std::ssize(card->classes) != shape.classes)
      reject("it names {} classes, but its head has {}", card->classes.size(), shape.classes);
    return network;
  } catch (const InputError& error) {
    reject("cannot use {}: {}", weights.source, error.what());
  }
}

std::vector<std::string> read_class_names(const std::string& path, size_t expected) {
  std::vector<std::string> names = vision::read_class_list(path);
  if (names.size() != expected) {
    reject("{} has {} names, one to a line, but the model has {} classes", path, names.size(),
           expected);
  }
  return names;
}

/// For the networks of MNIST and CIFAR. Some pool any size, and some flatten only their own, which
/// a trial tells.
void set_small_size(Classifier& classifier, const char* arch, int64_t side) {
  constexpr int64_t smallest = 8;
  constexpr int64_t largest = 256;  // They hardly shrink a picture, so a photo's size takes GiBs.
  vision::ModelCard& card = classifier.card;
  if (side == card.crop) return;
  if (side < smallest || side > largest) {
    reject("--image-size: a {} for small pictures takes no size below {} or above {}, such as {}",
           arch, smallest, largest, side);
  }
  try {
    const NoGrad no_grad;
    classifier.model(
        Tensor::zeros({1, classifier.channels, side, side}, {.layout = Layout::channels_last}));
  } catch (const Error&) {
    reject("--image-size: this {} was made for {} pixels, and cannot take {}", arch, card.crop,
           side);
  }
  card.resize = card.crop = side;
}

/// Whether a run kept best weights that are not its last ones.
bool has_other_best(const fs::path& best, const fs::path& last) {
  std::error_code error;
  const auto bytes = fs::file_size(best, error);
  if (error) return false;
  return bytes != fs::file_size(last, error) ||
         internal::read_whole_file(best) != internal::read_whole_file(last);
}

}  // namespace

Classifier read_classifier(const PredictOptions& options) {
  train::Weights weights = train::read_weights(options.model);
  vision::unwrap_features(weights);
  // At once, as they may explain a refusal below.
  for (const std::string& warning : weights.warnings) tell_user("warning", warning);
  const std::string source = weights.source;
  const std::optional<vision::ModelCard> stored = vision::card_of(weights);
  const auto [arch, shape] = network_of(weights, stored);
  Rng rng;
  Classifier classifier{arch.build(shape, rng), stored.value_or(vision::imagenet_card()),
                        shape.channels, weights.notes};
  train::load_weights(classifier.model, std::move(weights), arch.name);
  classifier.model.eval();

  vision::ModelCard& card = classifier.card;
  card.exif_orientation |= options.exif_orientation;
  while (std::ssize(card.classes) < shape.classes)
    card.classes.push_back(std::to_string(card.classes.size()));
  if (!options.classes_file.empty()) {
    card.classes = read_class_names(options.classes_file, card.classes.size());
    if (const auto warning =
            stored ? vision::warning_on_order(card.classes, stored->classes) : std::nullopt)
      tell_user("warning", *warning);
  }

  if (options.image_size && shape.stem == nn::Stem::imagenet) {
    card.set_photo_size(
        vision::image_size_in_epoch(std::to_string(*options.image_size), arch.name, 0));
  } else if (options.image_size) {
    set_small_size(classifier, arch.name, *options.image_size);
  } else if (!stored) {
    classifier.notes.push_back(fmt::format(
        "the weights do not say how their pictures were prepared, so these are read as ImageNet's, "
        "at {} pixels; --image-size sets another size",
        card.crop));
  }
  if (shape.classes == 1) {
    classifier.notes.emplace_back(
        "the head has a single output, so its probability is always 100%; --json gives its logit");
  }
  if (const fs::path best = fs::path(options.model) / train::best_name;
      has_other_best(best, source)) {
    classifier.notes.push_back(
        fmt::format("these are the run's last weights; for those of its best validation, give {}",
                    best.string()));
  }
  return classifier;
}

}  // namespace lockstep::cli
