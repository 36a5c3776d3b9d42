#include "train/datasets.h"

#include <cstdio>
#include <utility>

#include "lockstep/data/cifar.h"
#include "lockstep/data/download.h"
#include "lockstep/data/image_folder.h"
#include "lockstep/data/mnist.h"
#include "lockstep/internal/check.h"

#include "train/dummy_data.h"

namespace lockstep::train {
namespace {

using data::Split;

template <typename Set>
void add(Datasets& sets, Split split, std::unique_ptr<Set> set) {
  sets.fingerprints[split == Split::train ? "train" : "validation"] = fingerprint_of(*set);
  sets.classes = set->class_names();
  (split == Split::train ? sets.train : sets.validation) = std::move(set);
}

std::vector<Split> splits_used_by(const Config& config) {
  if (config.evaluate) return {Split::test};
  if (config.no_validate) return {Split::train};
  return {Split::train, Split::test};
}

template <typename Set>
Datasets load_published(data::DatasetName name, const Config& config) {
  if (config.download) {
    data::download(name, config.data, {.on_progress = [](const std::string& line) {
                     fmt::print(stderr, "{}\n", line);
                   }});
  }
  Datasets sets;
  for (const Split split : splits_used_by(config)) {
    auto set = std::make_unique<Set>(config.data, split);
    sets.channels = set->images().size(1);
    sets.side = set->images().size(2);
    add(sets, split, std::move(set));
  }
  return sets;
}

/// Numbering the validation's own folders would shift the labels if one is missing, so that comes
/// last.
void find_classes_to_evaluate(Datasets& sets, const Config& config) {
  std::filesystem::path folder = data::find_split(config.data, Split::test);
  try {
    folder = data::find_split(config.data, Split::train);
  } catch (const InputError&) {
    sets.may_lack_classes = true;
  }
  sets.classes = data::class_folders(folder);
}

Datasets load_folders(const Config& config, const std::vector<std::string>& stored_classes) {
  Datasets sets;
  if (config.evaluate) sets.classes = stored_classes;
  if (config.evaluate && stored_classes.empty()) find_classes_to_evaluate(sets, config);
  for (const Split split : splits_used_by(config)) {
    const data::ImageFolderOptions options{sets.classes,
                                           {.exif_orientation = config.exif_orientation}};
    add(sets, split,
        std::make_unique<data::ImageFolder>(data::find_split(config.data, split), options));
  }
  return sets;
}

Datasets load_any(const App& app, const Config& config,
                  const std::vector<std::string>& stored_classes) {
  using data::DatasetName;
  if (config.dummy) {
    const DummyShape shape = dummy_shape_for(config.dataset);
    Datasets sets{.channels = shape.channels, .side = app.reads_folders() ? 0 : shape.side};
    for (const Split split : splits_used_by(config))
      add(sets, split, std::make_unique<DummyData>(shape, split));
    return sets;
  }
  if (app.reads_folders()) return load_folders(config, stored_classes);
  if (config.dataset == "cifar10")
    return load_published<data::Cifar10>(DatasetName::cifar10, config);
  if (config.dataset == "cifar100")
    return load_published<data::Cifar100>(DatasetName::cifar100, config);
  if (config.dataset == "mnist") return load_published<data::Mnist>(DatasetName::mnist, config);
  return load_published<data::FashionMnist>(DatasetName::fashion_mnist, config);
}

}  // namespace

Datasets load_datasets(const App& app, const Config& config,
                       const std::vector<std::string>& stored_classes) {
  Datasets sets = load_any(app, config, stored_classes);
  if (sets.train && sets.train->size() == 0)
    internal::reject("the training set in {} has no samples", config.data);
  return sets;
}

std::string path_of(const data::Dataset& dataset, int64_t index) {
  const auto* pictures = dynamic_cast<const data::ImageFolder*>(&dataset);
  return pictures == nullptr ? "" : pictures->folder() / pictures->relative_path(index);
}

std::string path_below_data(const data::Dataset& dataset, int64_t index) {
  const auto* pictures = dynamic_cast<const data::ImageFolder*>(&dataset);
  return pictures == nullptr ? "" : pictures->folder().filename() / pictures->relative_path(index);
}

}  // namespace lockstep::train
