#pragma once

#include <cstdint>
#include <optional>

#include "lockstep/autograd/variable.h"

namespace lockstep::nn {

/// How the losses of the samples become the result. `none` returns them all.
enum class Reduction { mean, sum, none };

struct CrossEntropyOptions {
  double label_smoothing = 0;  ///< The share of the target that is spread over all classes.
  Reduction reduction = Reduction::mean;
  /// Samples with this label have no loss, and do not count in the mean.
  std::optional<int64_t> ignore_index{};
};

/// Of softmax(logits), [N, classes], in float32. `labels` holds class numbers, [N], or soft
/// targets: floating-point probabilities, [N, classes]. A label out of range throws: at once on the
/// CPU, and on a GPU when the host next waits for it.
Variable cross_entropy(const Variable& logits, const Tensor& labels,
                       const CrossEntropyOptions& options = {});

/// The same, with each class's term multiplied by its `weight`, [classes], if that is defined. As
/// in PyTorch, the mean divides by the sum of the labels' weights, but for soft targets by N.
Variable cross_entropy(const Variable& logits, const Tensor& labels, const Tensor& weight,
                       const CrossEntropyOptions& options);

struct LossOptions {
  Reduction reduction = Reduction::mean;
};

// These give a loss for each element, in float32. The target has the input's shape, and any type.

/// (input - target)^2.
Variable mse_loss(const Variable& input, const Variable& target, const LossOptions& options = {});

/// -(target x log(input) + (1 - target) x log(1 - input)), where each log is at least -100.
/// On the CPU, an input or a target outside 0 to 1 throws. A GPU does not stop to check, and such
/// an input gives NaN.
Variable binary_cross_entropy(const Variable& input, const Variable& target,
                              const LossOptions& options = {});

/// The same of sigmoid(logits), without its rounding to 0 or 1. Prefer it, above all in 16 bits.
Variable binary_cross_entropy_with_logits(const Variable& logits, const Variable& target,
                                          const LossOptions& options = {});

}  // namespace lockstep::nn
