#pragma once

#include <optional>

#include "lockstep/tensor/tensor.h"

/// Operations on batches of images, N,C,H,W. Any layout goes in, and channels-last comes out.
namespace lockstep {

struct Conv2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  int64_t groups = 1;
};

/// Cross-correlates `input` with `weight`, [out channels, in channels / groups, height, width].
/// `bias` may be undefined.
Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
              const Conv2dOptions& options = {});

struct ConvTranspose2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;         ///< Cut from each side of the output.
  Size2d output_padding = 0;  ///< Added at the bottom and right. Below the stride or the dilation.
  Size2d dilation = 1;
  int64_t groups = 1;
};

/// The gradient of conv2d() by its input, with `weight` [in channels, out channels / groups,
/// height, width]. A side of n pixels becomes (n - 1) x stride - 2 x padding + (kernel - 1) x
/// dilation + 1 + output_padding.
Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                        const ConvTranspose2dOptions& options = {});

/// Repeats each pixel `scale_factor` times down and across.
Tensor upsample_nearest(const Tensor& input, Size2d scale_factor);

struct Pool2dOptions {
  Size2d kernel = 2;
  std::optional<Size2d> stride{};  ///< The kernel's size by default.
  Size2d padding = 0;              ///< At most half the kernel.
};

Tensor max_pool2d(const Tensor& input, const Pool2dOptions& options = {});
/// Padding counts as zeros.
Tensor avg_pool2d(const Tensor& input, const Pool2dOptions& options = {});
Tensor adaptive_avg_pool2d(const Tensor& input, Size2d output_size);

/// A mean and a biased variance for each channel, in float32.
struct ChannelMoments {
  Tensor mean;
  Tensor variance;
};

/// Takes N,C,H,W or N,C, as batch_norm() does.
ChannelMoments channel_moments(const Tensor& input);

/// (input - mean) / sqrt(variance + epsilon) * weight + bias, for each channel.
Tensor batch_norm(const Tensor& input, const ChannelMoments& moments, const Tensor& weight,
                  const Tensor& bias, double epsilon = 1e-5);

}  // namespace lockstep
