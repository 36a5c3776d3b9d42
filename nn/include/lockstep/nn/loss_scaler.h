#pragma once

#include <cstdint>
#include <vector>

#include "lockstep/nn/module.h"
#include "lockstep/nn/optimizers.h"

namespace lockstep::nn {

struct LossScalerOptions {
  double initial_scale = 65536;
  double min_scale = 1;
  int64_t growth_interval = 2000;  ///< After this many good steps in a row, the scale doubles.
};

/// Dynamic loss scaling, which keeps float16 gradients from rounding to zero:
///
///     scaler.begin_step();
///     scaler.scale(loss_of(batch)).backward();
///     scaler.step();
///
/// If a gradient overflows, the step changes neither the parameters, the optimiser nor the module's
/// buffers, and the scale is halved. Averaging takes an overflow to every rank, so all skip
/// together. The device decides all this, and the host does not wait for it.
class LossScaler {
 public:
  /// The module and the optimiser must outlive this object, and stay on their device.
  LossScaler(Module& module, Optimizer& optimizer, const LossScalerOptions& options = {});

  /// Remembers the buffers. Call it before the step's first forward pass.
  void begin_step();
  Variable scale(const Variable& loss) const;
  /// Gives the gradients their true size, as clipping needs. step() does it if you have not.
  void unscale();
  /// In place of the optimiser's own.
  void step();

  /// The scale and its counters. They share storage with the scaler.
  StateDict state_dict() const;
  /// If any name or shape does not fit, it changes nothing and throws an InputError.
  void load_state_dict(const StateDict& state);

  // These wait for the device.
  double current_scale() const { return scale_.item(); }
  bool is_at_min_scale() const { return scale_.item() <= static_cast<float>(options_.min_scale); }
  int64_t skipped_steps() const { return skipped_steps_.item<int64_t>(); }

 private:
  void adjust_scale();

  Optimizer& optimizer_;
  LossScalerOptions options_;
  std::vector<Tensor> buffers_;
  std::vector<Tensor> saved_buffers_;
  Tensor scale_;
  Tensor good_steps_;
  Tensor skipped_steps_;
  Tensor overflow_;  ///< Defined from unscale() to the end of the step.
  bool in_step_ = false;
};

}  // namespace lockstep::nn
