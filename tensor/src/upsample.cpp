#include "lockstep/internal/check.h"
#include "lockstep/internal/gradient_ops.h"
#include "lockstep/tensor/ops.h"

#include "backend.h"

namespace lockstep {
namespace {

/// Views channels-last images as [N, H, factor, W, factor, C], where H and W are those of `small`.
Tensor as_pixel_blocks(const Tensor& large, const Shape& small, Size2d factor) {
  return large.permute({0, 2, 3, 1})
      .reshape({small[0], small[2], factor.height, small[3], factor.width, small[1]});
}

}  // namespace

Tensor upsample_nearest(const Tensor& input, Size2d scale_factor) {
  internal::require_images("upsample_nearest", input);
  const auto [rows, columns] = scale_factor;
  internal::require(rows > 0 && columns > 0,
                    "upsample_nearest: the scale factor must be positive, but is {} x {}", rows,
                    columns);
  const Shape& shape = input.shape();
  Tensor out =
      internal::empty_images({shape[0], shape[1], shape[2] * rows, shape[3] * columns}, input);
  as_pixel_blocks(out, shape, scale_factor)
      .copy_from(input.permute({0, 2, 3, 1}).unsqueeze(2).unsqueeze(4));
  return out;
}

Tensor internal::upsample_nearest_backward(const Tensor& grad, const Shape& input_shape,
                                           Size2d scale_factor) {
  return sum(as_pixel_blocks(channels_last(grad), input_shape, scale_factor), {2, 4})
      .permute({0, 3, 1, 2});
}

}  // namespace lockstep
