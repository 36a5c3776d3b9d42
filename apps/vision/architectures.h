#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/data/loader.h"
#include "lockstep/nn/models.h"
#include "lockstep/train/checkpoint.h"

namespace lockstep::vision {

/// What a network is fitted to.
struct NetworkShape {
  /// If these are a ViT's weights, takes the side that their positions were made for.
  void take_side_from(const StateDict& weights);

  int64_t classes;
  int64_t channels;
  nn::Stem stem;     ///< imagenet for photos, and cifar for small pictures.
  int64_t side = 0;  ///< Of the pictures. Only a ViT needs it.
};

/// A network that --arch can name.
struct Architecture {
  bool takes(nn::Stem stem) const {
    return stem == nn::Stem::cifar ? takes_small_pictures : smallest_photo > 0;
  }

  /// Undefined unless the weights have a head that fits. Only then does the file's size bound the
  /// number of its classes.
  Tensor head_in(const StateDict& weights) const;

  const char* name;
  nn::Sequential (*build)(const NetworkShape&, Rng&);
  const char* first_layer;
  const char* head;
  int64_t head_inputs;
  const char* telltale;  ///< A tensor that the rows below lack, to recognise its weights by.
  bool takes_small_pictures;
  int64_t smallest_photo = 0;        ///< Zero if it takes none.
  int64_t stride_of_batch_norm = 0;  ///< Of the last one, in photos. Zero if there is none.
  const char* pretrained = nullptr;  ///< The repository of its ImageNet weights.
  /// Completes a fresh network whose first weights depend on the training pictures.
  void (*fit_to_data)(nn::Module&, const data::Dataset&, const data::Normalization&) = nullptr;
};

/// Throws an InputError if there is none.
const Architecture& architecture(const std::string& name);
/// Sorted. With a stem, only those that take such pictures.
std::vector<std::string> architecture_names(std::optional<nn::Stem> stem = {});

/// What these weights seem to be of. Throws an InputError if there is nothing.
std::pair<const Architecture&, NetworkShape> recognize(const StateDict& weights);

/// Gives the weights of any of these networks their plain names, without the wrappers around the
/// whole, its parts or its head. Throws an InputError for those that cannot have such names.
void unwrap_features(train::Weights& weights);

}  // namespace lockstep::vision
