#pragma once

#include "lockstep/nn/module.h"

namespace lockstep::nn {

/// Dropout of whole samples, for the end of a residual branch: torchvision's StochasticDepth in
/// "row" mode, and timm's DropPath. Each call draws a new mask; reseed() decides the masks that
/// follow.
class StochasticDepth : public Module {
 public:
  StochasticDepth(double probability, Rng& rng);
  Variable forward(const Variable& input) override;

 protected:
  void on_reseed(const Rng& rng) override { rng_ = rng; }

 private:
  double probability_;
  Rng rng_;
};

}  // namespace lockstep::nn
