// Each pass is one matrix product for each image and group, over the unfolded patches of x.

#include "convolution.h"

#include <algorithm>

namespace lockstep::stand_in {
namespace {

constexpr int64_t in_padding = -1;

/// For each weight of a filter and each output pixel: the place in one group of one image of x.
std::vector<int64_t> patch_places(const Convolution& convolution) {
  const auto [images, channels, height, width] = convolution.x.shape;
  const auto [filters, depth, filter_height, filter_width] = convolution.w.shape;
  const auto source = [&](int axis, int64_t output, int64_t tap) {
    if (convolution.flips_filter) tap = convolution.w.shape[2 + axis] - 1 - tap;
    return output * convolution.stride[axis] - convolution.padding[axis] +
           tap * convolution.dilation[axis];
  };
  std::vector<int64_t> places;
  for (int64_t tap = 0; tap < depth * filter_height * filter_width; ++tap) {
    const int64_t channel = tap / filter_width / filter_height;
    for (int64_t p = 0; p < convolution.y.shape[2]; ++p) {
      const int64_t row = source(0, p, tap / filter_width % filter_height);
      for (int64_t q = 0; q < convolution.y.shape[3]; ++q) {
        const int64_t column = source(1, q, tap % filter_width);
        const bool inside = row >= 0 && row < height && column >= 0 && column < width;
        places.push_back(inside ? (channel * height + row) * width + column : in_padding);
      }
    }
  }
  return places;
}

void unfold(const std::vector<int64_t>& places, const float* image, std::vector<float>& patches) {
  for (size_t i = 0; i < places.size(); ++i) {
    patches[i] = places[i] == in_padding ? 0 : image[places[i]];
  }
}

void fold(const std::vector<int64_t>& places, const std::vector<float>& patches, float* image) {
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i] != in_padding) image[places[i]] += patches[i];
  }
}

}  // namespace

const Array& Convolution::output() const {
  if (pass == Pass::forward) return y;
  return pass == Pass::backward_data ? x : w;
}

std::vector<float> convolve(const Convolution& convolution, Number precision) {
  const auto load = [&](const Array& array) {
    return &array == &convolution.output() ? std::vector<float>(array.count())
                                           : gather(array, precision);
  };
  std::vector<float> x = load(convolution.x);
  std::vector<float> w = load(convolution.w);
  std::vector<float> y = load(convolution.y);

  const auto [all_filters, depth, filter_height, filter_width] = convolution.w.shape;
  const int64_t groups = convolution.x.shape[1] / depth;
  const int64_t filters = all_filters / groups;
  const int64_t taps = depth * filter_height * filter_width;
  const int64_t pixels = convolution.y.shape[2] * convolution.y.shape[3];
  const std::vector<int64_t> places = patch_places(convolution);
  std::vector<float> patches(places.size());

  for (int64_t part = 0; part < convolution.x.shape[0] * groups; ++part) {
    float* x_part = &x[part * depth * convolution.x.shape[2] * convolution.x.shape[3]];
    float* w_part = &w[part % groups * filters * taps];
    float* y_part = &y[part * filters * pixels];
    switch (convolution.pass) {
      case Pass::forward:
        unfold(places, x_part, patches);
        add_product(filters, pixels, taps, {w_part, taps, 1}, {patches.data(), pixels, 1}, y_part);
        break;
      case Pass::backward_data:
        std::ranges::fill(patches, 0);
        add_product(taps, pixels, filters, {w_part, 1, taps}, {y_part, pixels, 1}, patches.data());
        fold(places, patches, x_part);
        break;
      case Pass::backward_filter:
        unfold(places, x_part, patches);
        add_product(filters, taps, pixels, {y_part, pixels, 1}, {patches.data(), 1, pixels},
                    w_part);
        break;
    }
  }
  if (convolution.pass == Pass::forward) return y;
  if (convolution.pass == Pass::backward_data) return x;
  return w;
}

}  // namespace lockstep::stand_in
