#pragma once

#include <cstdint>

#include "lockstep/nn/layers.h"

namespace lockstep::nn {

enum class LenetInput {
  mnist,  ///< 1 x 28 x 28
  cifar,  ///< 3 x 32 x 32
};

struct LenetOptions {
  int64_t classes = 10;
  LenetInput input = LenetInput::mnist;
};

/// LeNet-5, with ReLU and max-pooling.
Sequential lenet(const LenetOptions& options, Rng& rng);

/// A ResNet's first layers.
enum class Stem {
  imagenet,  ///< A 7x7 convolution at stride 2, and max-pooling.
  cifar,     ///< A 3x3 convolution that keeps the size.
};

struct ResnetOptions {
  int64_t classes = 1000;
  Stem stem = Stem::imagenet;
  int64_t in_channels = 3;
};

// torchvision's networks, with its tensor names and initialisation.
Sequential resnet18(const ResnetOptions& options, Rng& rng);
Sequential resnet34(const ResnetOptions& options, Rng& rng);
Sequential resnet50(const ResnetOptions& options, Rng& rng);

struct AlexnetOptions {
  int64_t classes = 1000;
  double dropout = 0.5;
};

/// torchvision's too. It takes RGB pictures of at least 63 x 63.
Sequential alexnet(const AlexnetOptions& options, Rng& rng);

struct CifarResnetOptions {
  int64_t classes = 10;
  int64_t in_channels = 3;
};

/// The CIFAR network of He et al. 2015, section 4.2, whose shortcuts have no parameters.
Sequential resnet20(const CifarResnetOptions& options, Rng& rng);

}  // namespace lockstep::nn
