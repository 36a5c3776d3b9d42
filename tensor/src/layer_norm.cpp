#include "lockstep/internal/layer_norm_ops.h"

#include "backend.h"

namespace lockstep::internal {

LayerNormalized layer_norm_rows(const LayerNormForward& pass) {
  const Tensor& input = pass.input;
  LayerNormalized out{Tensor::empty(input.shape(), {input.dtype(), input.device()}),
                      Tensor::empty({input.size(0), 2}, {.device = input.device()})};
  if (input.numel() > 0) backend_for(input).layer_norm(out, pass);
  return out;
}

LayerNormGrads layer_norm_rows_backward(const LayerNormBackward& pass) {
  const Tensor& input = pass.input;
  LayerNormGrads out{Tensor::empty(input.shape(), {input.dtype(), input.device()}),
                     Tensor::empty({2, input.size(1)}, {.device = input.device()})};
  if (input.numel() > 0) {
    backend_for(input).layer_norm_backward(out, pass);
  } else {
    out.weight_and_bias.fill(0);
  }
  return out;
}

}  // namespace lockstep::internal
