#pragma once

#include "lockstep/tensor/tensor.h"

namespace lockstep::data {

/// In torchvision's order.
enum class PictureOp {
  identity,
  shear_x,
  shear_y,
  translate_x,
  translate_y,
  rotate,
  brightness,
  color,
  contrast,
  sharpness,
  posterize,
  solarize,
  auto_contrast,
  equalize,
};

constexpr int picture_ops = static_cast<int>(PictureOp::equalize) + 1;
constexpr int strongest_bin = 30;

/// One outcome of trivial_augment_wide(). `bin` is from -strongest_bin to strongest_bin, and an
/// operation that has no direction ignores its sign.
Tensor apply_picture_op(const Tensor& picture, PictureOp op, int bin);

}  // namespace lockstep::data
