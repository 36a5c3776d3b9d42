#include "lockstep/tensor/ops.h"

#include "cpu/conv.h"
#include "cpu/simd/kernels.h"

// Two neighbouring output pixels lie in memory like one pixel with twice the channels. That one is
// the result of a convolution with twice the stride, which has each filter twice: at the left of a
// wider window, and at its right.
namespace lockstep::cpu {
namespace {

Tensor paired_pixels(const Tensor& images) {
  const int64_t channels = images.size(1);
  return images.as_strided(
      {images.size(0), 2 * channels, images.size(2), images.size(3) / 2},
      {images.size(2) * images.size(3) * channels, 1, images.size(3) * channels, 2 * channels}, 0);
}

Conv2dOptions paired_options(Conv2dOptions options) {
  options.stride.width *= 2;
  return options;
}

struct PairedWeight {
  PairedWeight(const Shape& weight, int64_t stride)
      : both(Tensor::zeros({2 * weight[0], weight[1], weight[2], weight[3] + stride},
                           {.layout = Layout::channels_last})),
        left(both.slice(0, 0, weight[0]).slice(3, 0, weight[3])),
        right(both.slice(0, weight[0], both.size(0)).slice(3, stride, both.size(3))) {}

  Tensor both;
  Tensor left;
  Tensor right;
};

Tensor paired_weight(const Tensor& weight, const Conv2dOptions& options) {
  PairedWeight paired(weight.shape(), options.stride.width);
  paired.left.copy_from(weight);
  paired.right.copy_from(weight);
  return paired.both;
}

class PairedConv final : public ConvAlgorithm {
 public:
  bool suits(const Shape& weight, const Shape& output,
             const Conv2dOptions& options) const override {
    return 2 * weight[0] <= max_lanes && output[3] % 2 == 0 && options.groups == 1 &&
           options.dilation.width == 1 && 2 * options.stride.width < weight[3];
  }

  void forward(Tensor& out, const Tensor& input, const Tensor& weight, const Tensor& bias,
               const Conv2dOptions& options) const override {
    Tensor pairs = paired_pixels(out);
    direct_conv().forward(pairs, input, paired_weight(weight, options),
                          bias.defined() ? cat({bias, bias}, 0) : bias, paired_options(options));
  }

  void backward_input(Tensor& out, const Tensor& grad, const Tensor& weight,
                      const Conv2dOptions& options) const override {
    direct_conv().backward_input(out, paired_pixels(grad), paired_weight(weight, options),
                                 paired_options(options));
  }

  void backward_weight(Tensor& out, const Tensor& grad, const Tensor& input,
                       const Conv2dOptions& options) const override {
    PairedWeight paired(out.shape(), options.stride.width);
    direct_conv().backward_weight(paired.both, paired_pixels(grad), input, paired_options(options));
    out.copy_from(paired.left) += paired.right;
  }
};

}  // namespace

const ConvAlgorithm& paired_conv() {
  static const PairedConv algorithm;
  return algorithm;
}

}  // namespace lockstep::cpu
