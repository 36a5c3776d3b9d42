#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "lockstep/dist/comm_hook.h"
#include "lockstep/dist/ddp.h"
#include "lockstep/nn/loss_scaler.h"

/// Communication hooks that send fewer bytes. They change the gradients, on one rank too, but give
/// the same bits on any world size up to the virtual ranks, and with any buckets.
namespace lockstep::dist {

/// Sends half the bytes: each virtual rank's gradient, and each sum of them, is rounded to
/// bfloat16. It serves one DistributedDataParallel.
class Bf16CompressHook final : public CommHook {
 public:
  Work run(const GradBucket& bucket) override;

 private:
  struct Rounded {
    Tensor buffer;
    VirtualRankAverage average;
  };

  std::vector<Rounded> buckets_;
};

struct PowerSgdOptions {
  int64_t rank = 4;
  uint64_t seed = 0;  ///< With a parameter's name, it decides the first Q. The same on all ranks.
  /// If the loss is scaled, the errors must outlast a change of the scale.
  const nn::LossScaler* loss_scaler = nullptr;
};

/// PowerSGD with warm start and error feedback (Vogels, Karimireddy and Jaggi, 2019).
///
/// Each gradient is a matrix with a row for each index of its outermost dimension. It travels as
/// the two thin factors of an approximation P Q^T, or whole unless those save over half. What the
/// approximation leaves out is a virtual rank's error, which is added to its next gradient.
///
/// A step in which any gradient is not finite changes no state. Nor does a step change the state of
/// a parameter that no rank used.
class PowerSgdHook final : public CommHook {
 public:
  /// Register it with this `ddp`, whose group must outlive it.
  explicit PowerSgdHook(const DistributedDataParallel& ddp, const PowerSgdOptions& options = {});
  ~PowerSgdHook() override;

  Work run(const GradBucket& bucket) override;

  /// All ranks must call it. Rank 0 gets "NAME.q", [rank, columns], and "NAME.error",
  /// [virtual ranks, rows, columns], for each compressed parameter. The others get nothing.
  StateDict state_dict() const override;
  /// If any name or shape does not fit, it changes nothing and throws an InputError.
  void load_state_dict(const StateDict& state) override;

 private:
  class CompressedBucket;

  void end_step();

  Tensor loss_scale_;
  std::vector<std::unique_ptr<CompressedBucket>> buckets_;
};

}  // namespace lockstep::dist
