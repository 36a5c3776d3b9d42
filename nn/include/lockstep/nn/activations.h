#pragma once

#include "lockstep/autograd/activations.h"
#include "lockstep/nn/module.h"

namespace lockstep::nn {

class Gelu : public Module {
 public:
  Gelu() = default;
  explicit Gelu(GeluApproximation approximate) : approximate_(approximate) {}
  Variable forward(const Variable& input) override { return gelu(input, approximate_); }

 private:
  GeluApproximation approximate_ = GeluApproximation::none;
};

class Silu : public Module {
 public:
  Variable forward(const Variable& input) override { return silu(input); }
};

}  // namespace lockstep::nn
