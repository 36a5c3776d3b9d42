#pragma once

#include <cstdint>
#include <span>

#include "lockstep/tensor/tensor.h"

/// The fused operations behind nn's loss and optimisers.
namespace lockstep::internal {

struct CrossEntropyRows {
  Tensor losses;  ///< [N], float32.
  Tensor grads;   ///< [N, classes], float32: of each loss by its row of logits.
};

CrossEntropyRows cross_entropy_rows(const Tensor& logits, const Tensor& labels, double smoothing);

/// A float32 scalar.
Tensor sum_of_squares(const Tensor& x);

/// A parameter with its optimiser state: dense float32 tensors in one layout.
struct ParameterUpdate {
  Tensor value;
  Tensor grad;
  Tensor first_moment{};   ///< SGD's momentum buffer, or Adam's average gradient.
  Tensor second_moment{};  ///< Adam's average squared gradient.
  int64_t step = 0;        ///< Adam's count of updates, this one included.
};

struct SgdRule {
  double lr;
  double momentum;
  double weight_decay;
  bool nesterov;
};

struct AdamRule {
  double lr;
  double beta1;
  double beta2;
  double epsilon;
  double weight_decay;
  bool decoupled_decay;
};

void sgd_update(std::span<ParameterUpdate> updates, const SgdRule& rule);
void adam_update(std::span<ParameterUpdate> updates, const AdamRule& rule);

}  // namespace lockstep::internal
