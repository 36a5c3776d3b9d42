#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "lockstep/nn/module.h"

#include "train/model_card.h"

/// Files of weights: ours, our checkpoints, and those saved from torchvision or timm.
namespace lockstep::train {

struct Weights {
  std::string source;  ///< For messages.
  StateDict tensors;
  std::optional<ModelCard> card;
};

/// The bytes of a model.safetensors.
std::string encode_weights(const nn::Module& model, const ModelCard& card);

/// Throws an InputError that names the file.
Weights read_weights(const std::filesystem::path& file_or_run);

/// timm's ImageNet weights for a ResNet.
Weights pretrained_weights(const std::string& arch);

/// Throws, with the command that converts it, if the file is in PyTorch's own format.
void refuse_pytorch_format(const std::filesystem::path& path);

/// Loads them. A head for another number of classes is left out, and the result then says so.
std::optional<std::string> load_into(nn::Module& model, const std::string& arch, Weights weights);

}  // namespace lockstep::train
