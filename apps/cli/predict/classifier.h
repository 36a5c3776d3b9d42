#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lockstep/nn/layers.h"

#include "commands.h"
#include "vision/model_card.h"

namespace lockstep::cli {

/// A model from a file, with all that it takes to show it a picture.
struct Classifier {
  nn::Sequential model;
  vision::ModelCard card;  ///< Its classes are numbers, if nothing names them.
  int64_t channels;
  std::vector<std::string> notes{};  ///< What was chosen for the user.
};

/// The flags override the file's card. Throws an InputError if they do not suit the model.
Classifier read_classifier(const PredictOptions& options);

}  // namespace lockstep::cli
