#include "vision/architectures.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "lockstep/internal/escape.h"
#include "lockstep/internal/table.h"
#include "lockstep/nn/vit.h"

#include "vision/airbench_network.h"

namespace lockstep::vision {
namespace {

using Fit = const NetworkShape&;

constexpr int64_t vit_features = 192;

constexpr int64_t vit_patch(nn::Stem stem) {
  return stem == nn::Stem::imagenet ? 16 : 4;
}

// clang-format off
constexpr auto architectures = std::to_array<Architecture>({
  {"airbench94", airbench_network, "whiten", "head", 256, "whiten.bias", true, 0, 0, nullptr, fit_whitening},
  {"alexnet", [](Fit s, Rng& rng) { return nn::alexnet({s.classes}, rng); },
   "features.0", "classifier.6", 4096, "features.10.weight", false, 63},
  {"lenet", [](Fit s, Rng& rng) { return nn::lenet({s.classes, s.channels == 1 ? nn::LenetInput::mnist : nn::LenetInput::cifar}, rng); },
   "conv1", "fc3", 84, "fc3.weight", true},
  {"resnet50", [](Fit s, Rng& rng) { return nn::resnet50({s.classes, s.stem, s.channels}, rng); },
   "conv1", "fc", 2048, "layer1.0.conv3.weight", true, 8, 32, "timm/resnet50.a1_in1k"},
  {"resnet34", [](Fit s, Rng& rng) { return nn::resnet34({s.classes, s.stem, s.channels}, rng); },
   "conv1", "fc", 512, "layer3.5.conv1.weight", true, 8, 32, "timm/resnet34.a1_in1k"},
  {"resnet18", [](Fit s, Rng& rng) { return nn::resnet18({s.classes, s.stem, s.channels}, rng); },
   "conv1", "fc", 512, "layer4.0.conv1.weight", true, 8, 32, "timm/resnet18.a1_in1k"},
  {"resnet20", [](Fit s, Rng& rng) { return nn::resnet20({s.classes, s.channels}, rng); },
   "conv1", "fc", 64, "layer3.2.conv1.weight", true},
  // DeiT's weights, unlike those of timm's vit_tiny_patch16_224, take ImageNet's normalisation.
  {"vit_tiny", [](Fit s, Rng& rng) { return nn::vit_tiny({s.classes, std::max(s.side, vit_patch(s.stem)), vit_patch(s.stem), s.channels}, rng); },
   "patch_embed.proj", "head", vit_features, "pos_embed", true, vit_patch(nn::Stem::imagenet), 0, "timm/deit_tiny_patch16_224.fb_in1k"},
});
// clang-format on

/// Fine-tuners often make the head a Sequential, with a Dropout before its one linear layer.
void unwrap_head(train::Weights& weights, const std::string& head) {
  StateDict& tensors = weights.tensors;
  std::set<std::string> layers;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(head + ".")) layers.insert(name.substr(0, name.rfind('.')));
  }
  if (layers.empty() || layers.contains(head)) return;
  const std::string& layer = *layers.begin();
  if (layers.size() > 1) {
    internal::reject(
        "cannot use {}: its head has {} layers, {} to {}, where Lockstep's has one; to fine-tune "
        "the rest, save it without them",
        weights.source, layers.size(), internal::escape_controls(layer),
        internal::escape_controls(*layers.rbegin()));
  }
  for (const char* part : {".weight", ".bias"}) {
    if (const auto node = tensors.extract(layer + part)) tensors[head + part] = node.mapped();
  }
}

}  // namespace

void NetworkShape::take_side_from(const StateDict& weights) {
  const auto found = weights.find("pos_embed");
  if (found == weights.end()) return;
  const Tensor& positions = found->second;
  // The first position is the class token's. Loading names a tensor of any other shape.
  const int64_t patches = positions.numel() / vit_features - 1;
  if (patches > 0) side = std::llround(std::sqrt(patches)) * vit_patch(stem);
}

Tensor Architecture::head_in(const StateDict& weights) const {
  const auto found = weights.find(std::string(head) + ".weight");
  if (found == weights.end() || found->second.ndim() != 2) return {};
  return found->second.size(0) > 0 && found->second.size(1) == head_inputs ? found->second
                                                                           : Tensor();
}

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
    if (!weights.contains(row.telltale) || first == weights.end()) continue;
    if (!weights.contains(std::string(row.head) + ".weight")) {
      internal::reject("it is {} without its head, {}.weight; train one first, with --init-from",
                       row.name, row.head);
    }
    const Tensor& filters = first->second;
    const Tensor head = row.head_in(weights);
    if (!head.defined() || filters.ndim() != 4 || filters.numel() == 0) break;
    if (filters.size(1) != 1 && filters.size(1) != 3) break;
    NetworkShape shape{head.size(0), filters.size(1),
                       filters.size(2) >= 7 ? nn::Stem::imagenet : nn::Stem::cifar};
    shape.take_side_from(weights);
    return {row, shape};
  }
  std::vector<std::string> names = architecture_names();
  const std::string last = names.back();
  names.pop_back();
  internal::reject("its tensors are not those of {} or {}", fmt::join(names, ", "), last);
}

void unwrap_features(train::Weights& weights) {
  for (const auto& [name, tensor] : weights.tensors) {
    if (!name.ends_with("embedder.convolution.weight") && !name.ends_with("embeddings.cls_token"))
      continue;
    internal::reject(
        "cannot use {}: its tensors have the names of Hugging Face's transformers, such as {}; "
        "take the same model from timm or torchvision",
        weights.source, internal::escape_controls(name));
  }
  for (const Architecture& row : architectures) {
    if (internal::unwrap_weights(weights, {std::string(row.first_layer) + ".weight", row.telltale}))
      return unwrap_head(weights, row.head);
  }
}

}  // namespace lockstep::vision
