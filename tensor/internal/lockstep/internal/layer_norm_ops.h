#pragma once

#include "lockstep/tensor/tensor.h"

/// Layer norm along the rows of a contiguous, floating-point matrix. Autograd checks the shapes.
namespace lockstep::internal {

struct LayerNormForward {
  Tensor input;
  Tensor weight;  ///< A contiguous float32 vector, as is the bias.
  Tensor bias;
  double epsilon;
};

struct LayerNormalized {
  Tensor values;
  Tensor moments;  ///< float32 [rows, 2]: the mean, and 1 / sqrt(variance + epsilon).
};

LayerNormalized layer_norm_rows(const LayerNormForward& pass);

struct LayerNormBackward {
  Tensor grad;  ///< Like the input.
  Tensor input;
  Tensor weight;
  Tensor moments;
};

struct LayerNormGrads {
  Tensor input;
  Tensor weight_and_bias;  ///< float32 [2, columns].
};

LayerNormGrads layer_norm_rows_backward(const LayerNormBackward& pass);

}  // namespace lockstep::internal
