#include "vision/pictures.h"

#include <cstring>
#include <limits>

#include <fmt/format.h>

#include "vision/augmentation.h"
#include "vision/flags.h"

namespace lockstep::vision {

using data::Split;

namespace {

data::Normalization normalization_for(const DatasetInfo& dataset, const std::string& arch) {
  // The usual deviations for CIFAR are those within a picture. airbench takes those of all pixels.
  if (arch == "airbench94" && dataset.family == "cifar")
    return {dataset.normalization.mean, {0.2470, 0.2435, 0.2616}};
  return dataset.normalization;
}

}  // namespace

Pictures::Pictures(const DatasetInfo& usual, train::Setup& setup)
    : info_(usual.is_folders() ? &usual : &dataset_info(setup.options.get<std::string>("dataset"))),
      card_{.resize = info_->side,
            .crop = info_->side,
            .normalization = normalization_for(*info_, setup.options.get<std::string>("arch"))},
      channels_(info_->channels) {
  const train::Options& options = setup.options;
  if (info_->is_folders()) {
    if (options.evaluate) settle_evaluation(setup);
    card_.exif_orientation = options.get<bool>("exif-orientation");
  } else if (options.get<bool>("download")) {
    data::download(info_->download, options.data, {.on_progress = print_progress});
  }

  train::Data& data = setup.data;
  if (info_->is_folders() && !options.get<bool>("dummy")) {
    take_folders(setup);
  } else {
    if (!options.evaluate) data.train = open(options, Split::train);
    if (!options.no_validate) data.validation = open(options, Split::test);
  }
  training_set_ = data.train;
  data.normalize = card_.normalization;
  data.skip_bad_samples = info_->is_folders();
  data.name = info_->is_folders() ? fmt::format("{} classes", card_.classes.size()) : info_->name;
  prepare_for(std::numeric_limits<int64_t>::max(), options, data);

  if (info_->name == "mnist" && strcasestr(options.data.c_str(), "fashion") != nullptr)
    setup.notes.emplace_back(
        "the data is read as MNIST; if it is not, add --dataset fashion-mnist");
  if (options.get<bool>("dummy"))
    setup.notes.emplace_back("--dummy reads no files, and its scores mean nothing");
}

/// An evaluation prepares and labels photos as its weights were trained.
void Pictures::settle_evaluation(train::Setup& setup) {
  train::Options& options = setup.options;
  const ModelCard stored =
      (setup.weights ? card_of(*setup.weights) : std::nullopt).value_or(imagenet_card());
  if (!options.is_set("image-size")) options.extra["image-size"] = std::to_string(stored.crop);
  if (stored.exif_orientation) options.extra["exif-orientation"] = true;
  card_.classes = stored.classes;
}

void Pictures::take_folders(train::Setup& setup) {
  const Folders& folders = folders_.emplace(open_folders(setup, card_.classes));
  train::Data& data = setup.data;
  if (folders.train) data.train = *folders.train;
  if (folders.validation) data.validation = *folders.validation;
  card_.classes = (data.train ? data.train : data.validation)->class_names();
}

train::Holder<const data::Dataset> Pictures::open(const train::Options& options, Split split) {
  train::Holder<const data::Dataset> set;
  if (options.get<bool>("dummy")) {
    set = dummy_dataset(*info_, split);
  } else {
    std::unique_ptr<data::TensorDataset> in_memory = info_->open(options.data, split);
    channels_ = in_memory->images().size(1);
    card_.resize = card_.crop = in_memory->images().size(2);
    set = std::move(in_memory);
  }
  card_.classes = set->class_names();
  return set;
}

void Pictures::prepare_for(int64_t epoch, const train::Options& options, train::Data& data) {
  data.train_transform = info_->augmentation;
  if (info_->is_folders()) {
    card_.set_photo_size(image_size_in_epoch(options.get<std::string>("image-size"),
                                             options.get<std::string>("arch"), epoch));
    data.validation_transform = card_.validation_transform();
    data.train_transform = data::compose(
        {data::random_resized_crop(card_.crop, {options.get<double>("min-crop-area"), 1}),
         data::random_horizontal_flip()});
  }
  data.train_transform = with_auto_augment(data.train_transform, options);
  if (options.get<bool>("no-augment")) data.train_transform = data.validation_transform;
  data.model_card = encode_card(card_);
}

}  // namespace lockstep::vision
