#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/data/loader.h"
#include "lockstep/train/checkpoint.h"

namespace lockstep::vision {

/// What it takes to use a model, besides its weights. It is stored with them.
struct ModelCard {
  /// Scales the short side to `resize`, and takes the central square of `crop`.
  data::Transform validation_transform() const;
  /// For photos, which validation shrinks a little less than to fit.
  void set_photo_size(int64_t side);

  std::vector<std::string> classes{};
  int64_t resize = 0;
  int64_t crop = 0;
  data::Normalization normalization{};
  bool exif_orientation = false;
};

/// As torchvision prepares pictures. It has no classes.
ModelCard imagenet_card();

/// As JSON.
std::string encode_card(const ModelCard& card);
/// Throws an InputError that names the file.
std::optional<ModelCard> card_of(const train::Weights& weights);

/// The names of classes as JSON, for people to read.
std::string classes_as_json(const ModelCard& card);

}  // namespace lockstep::vision
