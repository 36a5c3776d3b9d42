#include "vision/airbench_network.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "lockstep/nn/activations.h"

#include "vision/eigen.h"

namespace lockstep::vision {
namespace {

constexpr int64_t whitening_side = 2;
constexpr int64_t last_width = 256;

class DivideByWidth : public nn::Module {
 public:
  Variable forward(const Variable& input) override { return input / last_width; }
};

void freeze(Variable parameter) {
  parameter.set_requires_grad(false);
}

/// Its first filters pass the input's channels on.
nn::Conv2d identity_conv(int64_t in, int64_t out, Rng& rng) {
  nn::Conv2d conv({.in = in, .out = out, .kernel = 3, .padding = 1, .bias = false}, rng);
  Tensor filters = conv.weight().value().slice(0, 0, in).fill(0);
  for (int64_t i = 0; i < in; ++i)
    filters.select(0, i).select(0, i).select(0, 1).select(0, 1).fill(1);
  return conv;
}

nn::BatchNorm2d norm_without_scale(int64_t channels) {
  nn::BatchNorm2d norm({.channels = channels, .epsilon = 1e-12, .momentum = 0.4});
  freeze(norm.weight());
  return norm;
}

nn::Sequential conv_group(int64_t in, int64_t out, Rng& rng) {
  nn::Sequential group;
  group.append("conv1", identity_conv(in, out, rng));
  group.append("pool", nn::MaxPool2d());
  group.append("norm1", norm_without_scale(out));
  group.append("gelu1", nn::Gelu());
  group.append("conv2", identity_conv(out, out, rng));
  group.append("norm2", norm_without_scale(out));
  group.append("gelu2", nn::Gelu());
  return group;
}

nn::Linear head_of_unit_deviation(int64_t classes, Rng& rng) {
  nn::Linear head({.in = last_width, .out = classes, .bias = false}, rng);
  Tensor weight = head.weight().value();
  weight /= sqrt(sum(pow(weight - mean(weight), 2)) / (weight.numel() - 1));
  return head;
}

/// Of 5,000 evenly spaced pictures' patches, whose values are in the order of a filter's.
SquareMatrix second_moments_of_patches(const data::Dataset& pictures,
                                       const data::Normalization& normalization) {
  const auto by_channel = [](const std::vector<double>& values) {
    return Tensor::from(std::vector<float>(values.begin(), values.end())).reshape({-1, 1, 1});
  };
  const Tensor means = by_channel(normalization.mean);
  const Tensor deviations = by_channel(normalization.std);
  const int64_t count = std::min<int64_t>(pictures.size(), 5000);
  const int64_t size = pictures.get(0).image.size(0) * whitening_side * whitening_side;
  SquareMatrix moments(size, std::vector<double>(size));
  for (int64_t i = 0; i < count; ++i) {
    const Tensor x = (pictures.get(i * pictures.size() / count).image / 255 - means) / deviations;
    const Strides& strides = x.strides();
    const Tensor patches =
        x.as_strided({x.size(0), whitening_side, whitening_side, x.size(1) - whitening_side + 1,
                      x.size(2) - whitening_side + 1},
                     {strides[0], strides[1], strides[2], strides[1], strides[2]})
            .reshape({size, -1});
    const std::vector<float> sums = matmul(patches, patches.transpose(0, 1)).to_vector();
    for (int64_t at = 0; at < size * size; ++at)
      moments[at / size][at % size] += sums[at] / static_cast<double>(count * patches.size(1));
  }
  return moments;
}

}  // namespace

nn::Sequential airbench_network(const NetworkShape& shape, Rng& rng) {
  // A filter for each value of a patch, and its negative.
  const int64_t whitened = 2 * shape.channels * whitening_side * whitening_side;
  nn::Sequential network;
  freeze(network
             .append(
                 "whiten",
                 nn::Conv2d({.in = shape.channels, .out = whitened, .kernel = whitening_side}, rng))
             .weight());
  network.append("gelu", nn::Gelu());
  network.append("group1", conv_group(whitened, 64, rng));
  network.append("group2", conv_group(64, last_width, rng));
  network.append("group3", conv_group(last_width, last_width, rng));
  network.append("pool", nn::MaxPool2d({.kernel = 3}));
  network.append("flatten", nn::Flatten());
  network.append("head", head_of_unit_deviation(shape.classes, rng));
  network.append("scale", DivideByWidth());
  return network;
}

void fit_whitening(nn::Module& network, const data::Dataset& pictures,
                   const data::Normalization& normalization) {
  std::vector<float> values;
  for (const auto& [eigenvalue, eigenvector] :
       symmetric_eigenpairs(second_moments_of_patches(pictures, normalization))) {
    const double length = std::sqrt(std::max(eigenvalue, 0.0) + 5e-4);
    for (const double element : eigenvector) values.push_back(static_cast<float>(element / length));
  }
  Tensor weight = network.state_dict().at("whiten.weight");
  const Tensor filters =
      Tensor::from(values).reshape({-1, weight.size(1), whitening_side, whitening_side});
  weight.copy_from(cat({filters, -filters}));
}

}  // namespace lockstep::vision
