#pragma once

#include <memory>

#include "lockstep/autograd/variable.h"
#include "lockstep/tensor/image_ops.h"

/// Differentiable forms of tensor/image_ops.h.
namespace lockstep {

Variable conv2d(const Variable& input, const Variable& weight, const Variable& bias = {},
                const Conv2dOptions& options = {});
Variable conv_transpose2d(const Variable& input, const Variable& weight, const Variable& bias = {},
                          const ConvTranspose2dOptions& options = {});

Variable upsample_nearest(const Variable& input, Size2d scale_factor);

Variable max_pool2d(const Variable& input, const Pool2dOptions& options = {});
Variable avg_pool2d(const Variable& input, const Pool2dOptions& options = {});
Variable adaptive_avg_pool2d(const Variable& input, Size2d output_size);

/// The other holders of a batch that is spread over several ranks.
class BatchPeers {
 public:
  virtual ~BatchPeers() = default;

  /// Every holder's `local`, stacked along a new first dimension, in the same order for all.
  virtual Tensor gather(const Tensor& local) = 0;
};

struct BatchNormOptions {
  /// Training normalises by the batch's moments, and moves the running ones, if they are defined,
  /// towards them by `momentum`. Otherwise the running moments normalise.
  bool training = true;
  double momentum = 0.1;
  double epsilon = 1e-5;
  /// Computes relu(normalised + residual) in the same pass over memory. Both parts are optional.
  Variable residual{};
  bool relu = false;
  /// Makes the moments those of the whole spread batch.
  std::shared_ptr<BatchPeers> peers{};
};

/// Takes N,C,H,W or N,C. The running variance is the unbiased one.
Variable batch_norm(const Variable& input, const Variable& weight, const Variable& bias,
                    const ChannelMoments& running, const BatchNormOptions& options = {});

namespace autograd::internal {
/// batch_norm() that in training also adds one to the int64 scalar `batches`, in the same launch.
Variable counted_batch_norm(const Variable& input, const Variable& weight, const Variable& bias,
                            const ChannelMoments& running, const Tensor& batches,
                            const BatchNormOptions& options);
}  // namespace autograd::internal

}  // namespace lockstep
