#include "train/networks.h"

#include <array>
#include <utility>

#include "lockstep/internal/check.h"

namespace lockstep::train {

nn::Sequential build(const Network& network, Rng rng) {
  const auto& [arch, classes, channels, stem] = network;
  if (arch == "alexnet") return nn::alexnet({.classes = classes}, rng);
  if (arch == "lenet")
    return nn::lenet({classes, channels == 1 ? nn::LenetInput::mnist : nn::LenetInput::cifar}, rng);
  if (arch == "resnet20") return nn::resnet20({classes, channels}, rng);
  if (arch == "resnet34") return nn::resnet34({classes, stem, channels}, rng);
  if (arch == "resnet50") return nn::resnet50({classes, stem, channels}, rng);
  return nn::resnet18({classes, stem, channels}, rng);
}

std::string head_of(const std::string& arch) {
  if (arch == "alexnet") return "classifier.6";
  return arch == "lenet" ? "fc3" : "fc";
}

Network recognize(const StateDict& weights) {
  // Each has a tensor that those after it lack.
  constexpr auto marks =
      std::to_array<std::pair<const char*, const char*>>({{"alexnet", "features.10.weight"},
                                                          {"lenet", "fc3.weight"},
                                                          {"resnet50", "layer1.0.conv3.weight"},
                                                          {"resnet34", "layer3.5.conv1.weight"},
                                                          {"resnet18", "layer4.0.conv1.weight"},
                                                          {"resnet20", "layer3.2.conv1.weight"}});
  for (const auto& [arch, mark] : marks) {
    const bool is_alexnet = std::string_view(arch) == "alexnet";
    const auto first = weights.find(is_alexnet ? "features.0.weight" : "conv1.weight");
    const auto head = weights.find(head_of(arch) + ".weight");
    if (!weights.contains(mark) || first == weights.end() || head == weights.end()) continue;
    if (first->second.ndim() != 4 || head->second.ndim() != 2 || head->second.numel() == 0 ||
        first->second.numel() == 0)
      break;
    return {arch, head->second.size(0), first->second.size(1),
            first->second.size(2) >= 7 ? nn::Stem::imagenet : nn::Stem::cifar};
  }
  internal::reject(
      "its tensors are not those of alexnet, lenet, resnet18, resnet20, resnet34 or resnet50");
}

}  // namespace lockstep::train
