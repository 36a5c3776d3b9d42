#include <algorithm>

#include "lockstep/internal/check.h"

#include "backend.h"

namespace lockstep {

using internal::backend_for;
using internal::channels_last;
using internal::require;

namespace {

int64_t smaller_side(Size2d size) {
  return std::min(size.height, size.width);
}

void check_arguments(const Tensor& input, const Tensor& weight, const Tensor& bias,
                     const Conv2dOptions& options) {
  internal::require_images("conv2d", input);
  internal::require_same_type_and_device("conv2d", input, weight);
  internal::require_same_type_and_device("conv2d", input, bias);
  require(weight.ndim() == 4 && weight.numel() > 0,
          "conv2d: expected a weight of shape [out, in / groups, H, W], but got {}",
          weight.shape());
  require(smaller_side(options.stride) > 0 && smaller_side(options.dilation) > 0,
          "conv2d: the stride and the dilation must be positive");
  require(smaller_side(options.padding) >= 0, "conv2d: the padding cannot be negative");
  require(options.groups > 0 && weight.size(0) % options.groups == 0,
          "conv2d: {} groups do not divide the {} output channels (weight {})", options.groups,
          weight.size(0), weight.shape());
  require(input.size(1) == weight.size(1) * options.groups,
          "conv2d: input has {} channels but the weight expects {} (input {}, weight {})",
          input.size(1), weight.size(1) * options.groups, input.shape(), weight.shape());
  require(!bias.defined() || bias.shape() == Shape{weight.size(0)},
          "conv2d: expected a bias of shape [{}], but got {}", weight.size(0), bias.shape());
}

Shape output_shape(const Shape& input, const Shape& weight, const Conv2dOptions& options) {
  const auto side = [&](int dim, int64_t Size2d::* axis) {
    const int64_t reach = (weight[dim] - 1) * options.dilation.*axis + 1;
    const int64_t room = input[dim] + 2 * options.padding.*axis - reach;
    require(input[dim] > 0 && room >= 0,
            "conv2d: the kernel is larger than the padded input (input {}, weight {})", input,
            weight);
    return room / options.stride.*axis + 1;
  };
  return {input[0], weight[0], side(2, &Size2d::height), side(3, &Size2d::width)};
}

}  // namespace

Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias,
              const Conv2dOptions& options) {
  check_arguments(input, weight, bias, options);
  Tensor out = internal::empty_images(output_shape(input.shape(), weight.shape(), options), input);
  if (out.numel() == 0) return out;
  backend_for(out).conv2d(out, channels_last(input), channels_last(weight),
                          bias.defined() ? bias.contiguous() : bias, options);
  return out;
}

Tensor internal::conv2d_backward_input(const Tensor& grad, const Tensor& weight,
                                       const Shape& input_shape, const Conv2dOptions& options) {
  Tensor out = empty_images(input_shape, grad);
  if (out.numel() == 0) return out;
  backend_for(out).conv2d_backward_input(out, channels_last(grad), channels_last(weight), options);
  return out;
}

Tensor internal::conv2d_backward_weight(const Tensor& grad, const Tensor& input,
                                        const Shape& weight_shape, const Conv2dOptions& options) {
  Tensor out = empty_images(weight_shape, grad);
  if (grad.numel() == 0) return out.fill(0);
  backend_for(out).conv2d_backward_weight(out, channels_last(grad), channels_last(input), options);
  return out;
}

}  // namespace lockstep
