#include <limits>
#include <string_view>

#include "lockstep/internal/check.h"
#include "lockstep/internal/layout.h"

#include "backend.h"

namespace lockstep {

using internal::backend_for;
using internal::channels_last;
using internal::PoolWindows;
using internal::require;

namespace {

PoolWindows windows_of(const Pool2dOptions& options) {
  return {.kernel = options.kernel,
          .stride = options.stride.value_or(options.kernel),
          .padding = options.padding};
}

Shape pooled_shape(std::string_view op, const Tensor& input, const PoolWindows& windows) {
  internal::require_images(op, input);
  const auto side = [&](int dim, int64_t Size2d::* axis) {
    const int64_t kernel = windows.kernel.*axis;
    const int64_t padding = windows.padding.*axis;
    require(kernel > 0 && windows.stride.*axis > 0,
            "{}: the kernel and the stride must be positive", op);
    require(0 <= padding && 2 * padding <= kernel,
            "{}: the padding must be from 0 to half the kernel's {}, but is {}", op, kernel,
            padding);
    const int64_t room = input.size(dim) + 2 * padding - kernel;
    require(input.size(dim) > 0 && room >= 0,
            "{}: the kernel of {} is larger than the padded input {}", op, kernel, input.shape());
    return room / windows.stride.*axis + 1;
  };
  return {input.size(0), input.size(1), side(2, &Size2d::height), side(3, &Size2d::width)};
}

Tensor average(const Tensor& input, const Shape& shape, const PoolWindows& windows) {
  Tensor out = internal::empty_images(shape, input);
  if (out.numel() > 0) backend_for(out).avg_pool2d(out, channels_last(input), windows);
  return out;
}

Tensor average_backward(const Tensor& grad, const Shape& input_shape, const PoolWindows& windows) {
  Tensor out = internal::empty_images(input_shape, grad);
  if (out.numel() > 0) backend_for(out).avg_pool2d_backward(out, channels_last(grad), windows);
  return out;
}

}  // namespace

internal::MaxPooled internal::max_pool2d_with_positions(const Tensor& input,
                                                        const Pool2dOptions& options) {
  const PoolWindows windows = windows_of(options);
  const Tensor values = empty_images(pooled_shape("max_pool2d", input, windows), input);
  require(input.size(2) * input.size(3) <= std::numeric_limits<int32_t>::max(),
          "max_pool2d: a map has at most 2^31 - 1 pixels, but the input is {}", input.shape());
  MaxPooled out{values, empty_like(values, DType::int32)};
  if (values.numel() > 0) backend_for(input).max_pool2d(out, channels_last(input), windows);
  return out;
}

Tensor max_pool2d(const Tensor& input, const Pool2dOptions& options) {
  return internal::max_pool2d_with_positions(input, options).values;
}

Tensor internal::max_pool2d_backward(const Tensor& grad, const Tensor& positions,
                                     const Shape& input_shape, const Pool2dOptions& options) {
  Tensor out = empty_images(input_shape, grad);
  if (out.numel() == 0) return out;
  backend_for(out).max_pool2d_backward(out, channels_last(grad), positions, windows_of(options));
  return out;
}

Tensor avg_pool2d(const Tensor& input, const Pool2dOptions& options) {
  const PoolWindows windows = windows_of(options);
  return average(input, pooled_shape("avg_pool2d", input, windows), windows);
}

Tensor internal::avg_pool2d_backward(const Tensor& grad, const Shape& input_shape,
                                     const Pool2dOptions& options) {
  return average_backward(grad, input_shape, windows_of(options));
}

Tensor adaptive_avg_pool2d(const Tensor& input, Size2d output_size) {
  internal::require_images("adaptive_avg_pool2d", input);
  const auto [height, width] = output_size;
  require(height > 0 && width > 0 && input.size(2) > 0 && input.size(3) > 0,
          "adaptive_avg_pool2d: cannot pool {} to {} x {}", input.shape(), height, width);
  return average(input, {input.size(0), input.size(1), height, width}, {.adaptive = true});
}

Tensor internal::adaptive_avg_pool2d_backward(const Tensor& grad, const Shape& input_shape) {
  return average_backward(grad, input_shape, {.adaptive = true});
}

}  // namespace lockstep
