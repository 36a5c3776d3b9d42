#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/nn/layers.h"

#include "vision/model_card.h"

namespace lockstep::cli {

/// A model from a file, with all that it takes to show it a picture.
class Classifier {
 public:
  /// From weights, a checkpoint, or the folder of a run.
  explicit Classifier(const std::filesystem::path& path);

  /// Numbers, if the file has no names.
  const std::vector<std::string>& classes() const { return card_.classes; }
  bool was_trained_on_turned_photos() const { return card_.exif_orientation; }

  /// Of a uint8 RGB picture of any size.
  Tensor logits(const Tensor& picture);

 private:
  vision::ModelCard card_;
  int64_t channels_ = 3;
  nn::Sequential model_;
};

}  // namespace lockstep::cli
