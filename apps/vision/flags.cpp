#include "vision/flags.h"

#include <sstream>

#include "lockstep/internal/check.h"

#include "vision/architectures.h"
#include "vision/augmentation.h"
#include "vision/model_card.h"

namespace lockstep::vision {

using internal::reject;

std::vector<train::Flag> classifier_flags(const DatasetInfo& dataset, const std::string& arch) {
  using Rules = train::FlagRules;
  const bool folders = dataset.is_folders();
  // clang-format off
  const std::vector<std::pair<bool, train::Flag>> rows = {
    {!folders, {"dataset", dataset.name, "Which data set", {.choices = dataset_names(dataset.family)}, {}, "Data"}},
    {!folders, {"download", false, "Fetch the data set if it is not there", {}, train::local_flag, "Data"}},
    {folders, {"val-fraction", 0.0, "Share of each class to hold out of training, and validate on", {0, 1}, {}, "Data"}},
    // The data's fingerprint covers the names, wherever the file lies.
    {folders, {"classes", "", "The class folders' names in label order, one to a line", {.placeholder = "FILE"}, {Rules::Ranks::may_differ, Rules::Resume::may_change}, "Data"}},
    {folders, {"balanced", false, "Draw all classes equally often", {}, {}, "Data"}},
    {folders, {"image-size", "", "224 by default; 128:0,224:15 changes it at epoch 15", {.placeholder = "SIZES"}, {}, "Data"}},
    {folders, {"exif-orientation", false, "Turn photos the way that their EXIF tag says", {}, {}, "Data"}},
    // Until it is turned on there was nothing to skip, so no bit changes.
    {folders, {"skip-bad-images", false, "List the pictures that cannot be read, and go on", {}, {.resume = Rules::Resume::may_grow}, "Data"}},
    {true, {"dummy", false, "Use made-up data, to measure speed", {}, {}, "Data"}},
    {true, {"no-augment", false, "Train on the pictures as they are", {}, {}, "Data"}},
    {folders, {"min-crop-area", 0.08, "Least share of a photo's area that a random crop takes", {0.001, 1}, {}, "Data"}},
    {true, {"auto-augment", "none", "ta_wide is TrivialAugment: one random change to each picture", {.choices = {"none", "ta_wide"}}, {}, "Data"}},
    {true, {"random-erase", 0.0, "Probability of blanking a random box in a picture", {0, 1}, {}, "Data"}},
    {true, {"mixup-alpha", 0.0, "Blend pairs of pictures, by a share from Beta(alpha, alpha)", {.least = 0}, {}, "Data"}},
    {true, {"cutmix-alpha", 0.0, "Paste in a box of another picture, by such a share", {.least = 0}, {}, "Data"}},
    {true, {"arch,a", arch, "The network", {.choices = architecture_names(dataset.stem())}, {}, "Model"}},
    {folders, {"pretrained", false, "Start a ResNet or vit_tiny from timm's ImageNet weights", {}, {Rules::Ranks::rank_zero, Rules::Resume::inherit}, "Model"}},
    {true, {"freeze-backbone", false, "Train only the last layer, and keep batch norm's statistics", {}, {}, "Model"}},
    {true, {"label-smoothing", 0.0, "Share of the target spread over all classes", {0, 1}, {}, "Optimiser"}},
    {folders, {"logit-adjustment", 0.0, "How much the loss favours classes with few pictures", {0, 10, {}, "TAU"}, {}, "Optimiser"}},
  };
  // clang-format on
  std::vector<train::Flag> flags;
  for (const auto& [applies, flag] : rows) {
    if (applies) flags.push_back(flag);
  }
  return flags;
}

void check_flags(const DatasetInfo& dataset, train::Options& options) {
  check_augmentation_flags(options);
  if (options.get<bool>("freeze-backbone") && options.sync_bn)
    reject("--freeze-backbone fixes batch norm's statistics, so --sync-bn has none to share");
  if (!dataset.is_folders()) {
    if (options.get<bool>("dummy") && options.get<bool>("download"))
      reject("--dummy reads no data, so there is none to --download");
    return;
  }
  if (options.get<bool>("dummy")) {
    if (options.get<double>("val-fraction") > 0 || options.is_set("classes"))
      reject("--dummy reads no folders, so it cannot go with --val-fraction or --classes");
  }
  const auto arch = options.get<std::string>("arch");
  if (options.get<bool>("pretrained")) {
    if (!options.init_from.empty()) reject("give --pretrained or --init-from, not both");
    if (architecture(arch).pretrained == nullptr) {
      reject(
          "--pretrained{} has weights for vit_tiny and the ResNets only; for {}, use --init-from",
          options.get<std::string>("recipe") == "finetune" ? ", which the recipe sets," : "", arch);
    }
  }
  if (options.is_set("image-size")) {
    image_sizes(options.get<std::string>("image-size"), arch);
  } else if (!options.evaluate) {  // An evaluation takes that of its weights.
    options.extra["image-size"] = std::to_string(imagenet_card().crop);
  }
}

std::map<int64_t, int64_t> image_sizes(const std::string& sizes, const std::string& arch) {
  constexpr int64_t largest = 4096;
  const int64_t smallest = architecture(arch).smallest_photo;
  std::map<int64_t, int64_t> found;
  std::istringstream parts(sizes + ",");
  for (std::string part; std::getline(parts, part, ',');) {
    const bool is_first = found.empty();
    std::istringstream words(is_first && part.find(':') == std::string::npos ? part + ":0" : part);
    int64_t size = 0;
    char colon = 0;
    int64_t start = 0;
    const bool is_well_formed =
        words >> size >> colon >> start && colon == ':' && (words >> std::ws).eof();
    if (!is_well_formed || (is_first ? start != 0 : start <= found.rbegin()->first)) {
      reject(
          "--image-size: expected SIZE, or SIZE:EPOCH pairs whose epochs rise from 0, such as "
          "128:0,224:15, but got \"{}\"",
          sizes);
    }
    if (size < smallest || size > largest)
      reject("--image-size: {} takes sizes from {} to {}, not {}", arch, smallest, largest, size);
    found[start] = size;
  }
  return found;
}

int64_t image_size_in_epoch(const std::string& sizes, const std::string& arch, int64_t epoch) {
  const std::map<int64_t, int64_t> all = image_sizes(sizes, arch);
  return std::prev(all.upper_bound(epoch))->second;
}

}  // namespace lockstep::vision
