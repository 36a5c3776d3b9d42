#include <algorithm>

#include "lockstep/internal/check.h"
#include "lockstep/internal/gradient_ops.h"

#include "backend.h"

// A transposed convolution is conv2d() with its input and its output swapped, so each of its passes
// is another pass of conv2d().

namespace lockstep {

using internal::require;

namespace {

Conv2dOptions conv2d_options_of(const ConvTranspose2dOptions& options) {
  return {options.stride, options.padding, options.dilation, options.groups};
}

void check_transposed_arguments(const Tensor& input, const Tensor& weight, const Tensor& bias,
                                int64_t groups) {
  internal::require_images("conv_transpose2d", input);
  internal::require_same_type_and_device("conv_transpose2d", input, weight);
  internal::require_same_type_and_device("conv_transpose2d", input, bias);
  require(weight.ndim() == 4 && weight.numel() > 0,
          "conv_transpose2d: expected a weight of shape [in, out / groups, H, W], but got {}",
          weight.shape());
  require(groups > 0 && weight.size(0) % groups == 0,
          "conv_transpose2d: {} groups do not divide the {} input channels (weight {})", groups,
          weight.size(0), weight.shape());
  require(input.size(1) == weight.size(0),
          "conv_transpose2d: input has {} channels but the weight expects {} (input {}, weight {})",
          input.size(1), weight.size(0), input.shape(), weight.shape());
  require(!bias.defined() || bias.shape() == Shape{weight.size(1) * groups},
          "conv_transpose2d: expected a bias of shape [{}], but got {}", weight.size(1) * groups,
          bias.shape());
}

Shape transposed_output_shape(const Shape& input, const Shape& weight,
                              const ConvTranspose2dOptions& options) {
  const auto side = [&](int dim, int64_t Size2d::* axis) {
    const int64_t stride = options.stride.*axis;
    const int64_t dilation = options.dilation.*axis;
    const int64_t padding = options.padding.*axis;
    const int64_t extra = options.output_padding.*axis;
    require(stride > 0 && dilation > 0,
            "conv_transpose2d: the stride and the dilation must be positive");
    require(padding >= 0 && extra >= 0, "conv_transpose2d: a padding cannot be negative");
    require(
        extra < std::max(stride, dilation),
        "conv_transpose2d: the output padding {} must be below the stride {} or the dilation {}",
        extra, stride, dilation);
    const int64_t size =
        (input[dim] - 1) * stride - 2 * padding + (weight[dim] - 1) * dilation + 1 + extra;
    require(input[dim] > 0 && size > 0,
            "conv_transpose2d: the output would have no pixels (input {}, weight {}, padding {})",
            input, weight, padding);
    return size;
  };
  return {input[0], weight[1] * options.groups, side(2, &Size2d::height), side(3, &Size2d::width)};
}

Tensor top_left_of(const Tensor& images, const Shape& shape) {
  return images.slice(2, 0, shape[2]).slice(3, 0, shape[3]);
}

/// An output padding of a whole stride or more gives conv2d() more output pixels than `input` has.
Tensor padded_to_conv2d_output(const Tensor& input, const ConvTranspose2dOptions& options) {
  Shape shape = input.shape();
  shape[2] += options.output_padding.height / options.stride.height;
  shape[3] += options.output_padding.width / options.stride.width;
  if (shape == input.shape()) return input;
  Tensor padded = internal::empty_images(shape, input).fill(0);
  top_left_of(padded, input.shape()).copy_from(input);
  return padded;
}

}  // namespace

Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose2dOptions& options) {
  check_transposed_arguments(input, weight, bias, options.groups);
  const Shape shape = transposed_output_shape(input.shape(), weight.shape(), options);
  Tensor out = internal::conv2d_backward_input(padded_to_conv2d_output(input, options), weight,
                                               shape, conv2d_options_of(options));
  if (bias.defined()) out += bias.reshape({-1, 1, 1});
  return out;
}

Tensor internal::conv_transpose2d_backward_input(const Tensor& grad, const Tensor& weight,
                                                 const Shape& input_shape,
                                                 const ConvTranspose2dOptions& options) {
  return channels_last(
      top_left_of(conv2d(grad, weight, {}, conv2d_options_of(options)), input_shape));
}

Tensor internal::conv_transpose2d_backward_weight(const Tensor& grad, const Tensor& input,
                                                  const Shape& weight_shape,
                                                  const ConvTranspose2dOptions& options) {
  return conv2d_backward_weight(padded_to_conv2d_output(input, options), grad, weight_shape,
                                conv2d_options_of(options));
}

}  // namespace lockstep
