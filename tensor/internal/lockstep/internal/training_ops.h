#pragma once

#include <cstdint>
#include <span>

#include "lockstep/tensor/tensor.h"

/// The fused operations behind nn's loss, optimisers and loss scaler.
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
  Tensor steps{};          ///< Adam's count of earlier updates, an int64 scalar. It adds this one.
};

/// What changes from step to step. It is on the device, so that the host need not know it.
struct StepControl {
  Tensor lr;    ///< A float32 scalar.
  Tensor skip;  ///< If defined, a uint8 scalar. Unless it is zero, the update changes nothing.
};

struct SgdRule {
  double momentum;
  double weight_decay;
  bool nesterov;
};

struct AdamRule {
  double beta1;
  double beta2;
  double epsilon;
  double weight_decay;
  bool decoupled_decay;
};

void sgd_update(std::span<ParameterUpdate> updates, const SgdRule& rule,
                const StepControl& control);
void adam_update(std::span<ParameterUpdate> updates, const AdamRule& rule,
                 const StepControl& control);

/// Divides dense float32 tensors by a float32 scalar. Returns a uint8 scalar: 1 if any element is
/// then infinite or NaN, else 0.
Tensor unscale(std::span<Tensor> grads, const Tensor& scale);

/// Copies each source to its target, unless the uint8 scalar `condition` is defined and zero.
/// A pair is dense, and has one type and layout.
void copy_each(std::span<Tensor> targets, std::span<const Tensor> sources,
               const Tensor& condition = {});

/// Two dense floating-point tensors of one layout.
struct Conversion {
  Tensor target;
  Tensor source;
  bool adds = false;  ///< Adds the source to the target, instead of replacing that.
};

/// All are on one device, and no target overlaps another tensor.
void convert_each(std::span<Conversion> conversions);

/// Scales floating-point tensors down, if need be, so that their joint L2 norm is at most `most`.
/// Returns the norm from before, as a float32 scalar. There is at least one tensor.
Tensor clip_norm(std::span<Tensor> tensors, double most);

}  // namespace lockstep::internal
