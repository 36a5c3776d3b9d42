#pragma once

#include "lockstep/autograd/variable.h"

namespace lockstep::nn {

/// How the losses of the samples become the result. `none` returns them all.
enum class Reduction { mean, sum, none };

struct CrossEntropyOptions {
  double label_smoothing = 0;  ///< The share of the target that is spread over all classes.
  Reduction reduction = Reduction::mean;
};

/// Of softmax(logits), [N, classes], against the class numbers in `labels`, [N]. In float32.
/// A label out of range throws: at once on the CPU, and on a GPU when the host next waits for it.
Variable cross_entropy(const Variable& logits, const Tensor& labels,
                       const CrossEntropyOptions& options = {});

}  // namespace lockstep::nn
