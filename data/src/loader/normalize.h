#pragma once

#include <array>
#include <string>
#include <vector>

#include "lockstep/data/loader.h"
#include "lockstep/tensor/tensor.h"

namespace lockstep::data {

/// Turns a collated batch into float32, rounding at each step as torchvision does.
class Normalizer {
 public:
  Normalizer(const Normalization& normalization, Device device);

  /// The batch is on the device. On the CPU, one of float32 is changed in place.
  Tensor operator()(Tensor batch) const;

  /// Throws unless it has the channels for a batch of this shape.
  void check_channels(const Shape& batch) const;
  /// As the kernels of gpu_input.h take them.
  const Tensor& constants_on_gpu() const { return on_gpu_; }
  /// Equal for two that compute the same.
  const std::string& recipe() const { return recipe_; }

 private:
  struct Channel {
    float operator()(float value) const { return (value - mean) / deviation; }

    float mean = 0;
    float deviation = 1;
    /// The result for each pixel value, which saves two divisions a pixel.
    std::array<float, 256> of_pixel{};
  };

  Tensor convert_pixels(const Tensor& batch) const;
  void rescale(Tensor& batch) const;

  /// One for each channel, or one for all.
  std::vector<Channel> channels_;
  std::string recipe_;
  Tensor on_gpu_;
};

}  // namespace lockstep::data
