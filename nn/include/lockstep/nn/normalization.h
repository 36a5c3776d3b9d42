#pragma once

#include "lockstep/autograd/normalization.h"
#include "lockstep/nn/module.h"

/// Layers that normalise each sample by itself, in training and in evaluation alike.
namespace lockstep::nn {

struct LayerNormOptions {
  int64_t features = 0;  ///< The size of the input's last dimension.
  double epsilon = 1e-5;
  bool affine = true;  ///< If not, there is neither a weight nor a bias.
  bool bias = true;
};

class LayerNorm : public Module {
 public:
  explicit LayerNorm(const LayerNormOptions& options);
  /// Over several last dimensions. `options.features` is then left out.
  LayerNorm(const Shape& normalized_shape, const LayerNormOptions& options);
  Variable forward(const Variable& input) override;

  const Variable& weight() const { return weight_; }
  const Variable& bias() const { return bias_; }

 private:
  Shape shape_;
  double epsilon_;
  Variable weight_;
  Variable bias_;
};

struct GroupNormOptions {
  int64_t groups = 0;
  int64_t channels = 0;
  double epsilon = 1e-5;
  bool affine = true;
};

class GroupNorm : public Module {
 public:
  explicit GroupNorm(const GroupNormOptions& options);
  Variable forward(const Variable& input) override;

  const Variable& weight() const { return weight_; }
  const Variable& bias() const { return bias_; }

 private:
  GroupNormOptions options_;
  Variable weight_;
  Variable bias_;
};

}  // namespace lockstep::nn
