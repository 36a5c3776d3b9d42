#include "vision/architectures.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "lockstep/internal/table.h"

namespace lockstep::vision {
namespace {

using Fit = const NetworkShape&;

// clang-format off
constexpr auto architectures = std::to_array<Architecture>({
  {"alexnet", [](Fit s, Rng& rng) { return nn::alexnet({s.classes}, rng); },
   "features.0", "classifier.6", "features.10.weight", false, 63},
  {"lenet", [](Fit s, Rng& rng) { return nn::lenet({s.classes, s.channels == 1 ? nn::LenetInput::mnist : nn::LenetInput::cifar}, rng); },
   "conv1", "fc3", "fc3.weight", true},
  {"resnet50", [](Fit s, Rng& rng) { return nn::resnet50({s.classes, s.stem, s.channels}, rng); },
   "conv1", "fc", "layer1.0.conv3.weight", true, 8, 32, "timm/resnet50.a1_in1k"},
  {"resnet34", [](Fit s, Rng& rng) { return nn::resnet34({s.classes, s.stem, s.channels}, rng); },
   "conv1", "fc", "layer3.5.conv1.weight", true, 8, 32, "timm/resnet34.a1_in1k"},
  {"resnet18", [](Fit s, Rng& rng) { return nn::resnet18({s.classes, s.stem, s.channels}, rng); },
   "conv1", "fc", "layer4.0.conv1.weight", true, 8, 32, "timm/resnet18.a1_in1k"},
  {"resnet20", [](Fit s, Rng& rng) { return nn::resnet20({s.classes, s.channels}, rng); },
   "conv1", "fc", "layer3.2.conv1.weight", true},
});
// clang-format on

}  // namespace

const Architecture& architecture(const std::string& name) {
  return internal::row_named(architectures, name);
}

std::vector<std::string> architecture_names(std::optional<nn::Stem> stem) {
  std::vector<std::string> names = internal::names_in(architectures);
  std::erase_if(names, [&](const auto& name) { return stem && !architecture(name).takes(*stem); });
  std::ranges::sort(names);
  return names;
}

std::pair<const Architecture&, NetworkShape> recognize(const StateDict& weights) {
  for (const Architecture& row : architectures) {
    const auto first = weights.find(std::string(row.first_layer) + ".weight");
    const auto head = weights.find(std::string(row.head) + ".weight");
    if (!weights.contains(row.telltale) || first == weights.end() || head == weights.end())
      continue;
    const Tensor& filters = first->second;
    if (filters.ndim() != 4 || head->second.ndim() != 2) break;
    if (filters.numel() == 0 || head->second.numel() == 0) break;
    return {row,
            {head->second.size(0), filters.size(1),
             filters.size(2) >= 7 ? nn::Stem::imagenet : nn::Stem::cifar}};
  }
  std::vector<std::string> names = architecture_names();
  const std::string last = names.back();
  names.pop_back();
  internal::reject("its tensors are not those of {} or {}", fmt::join(names, ", "), last);
}

void unwrap_features(train::Weights& weights) {
  constexpr std::string_view wrapped = "features.module.";
  for (const auto& [name, tensor] : std::exchange(weights.tensors, {})) {
    weights.tensors[name.starts_with(wrapped) ? "features." + name.substr(wrapped.size()) : name] =
        tensor;
  }
}

}  // namespace lockstep::vision
