#include "lockstep/nn/normalization.h"

#include <algorithm>

#include "lockstep/internal/check.h"

namespace lockstep::nn {

using internal::require;

LayerNorm::LayerNorm(const LayerNormOptions& options) : LayerNorm({options.features}, options) {}

LayerNorm::LayerNorm(const Shape& normalized_shape, const LayerNormOptions& options)
    : shape_(normalized_shape), epsilon_(options.epsilon) {
  require(!shape_.empty() && std::ranges::all_of(shape_, [](int64_t size) { return size > 0; }),
          "LayerNorm: the sizes to normalise over must be positive, but are {}", shape_);
  require(options.features == 0 || shape_ == Shape{options.features},
          "LayerNorm: {} features contradict the shape {}", options.features, shape_);
  if (!options.affine) return;
  weight_ = add_parameter("weight", Tensor::ones(shape_));
  if (options.bias) bias_ = add_parameter("bias", Tensor::zeros(shape_));
}

Variable LayerNorm::forward(const Variable& input) {
  return layer_norm(input, shape_, weight_, bias_, epsilon_);
}

GroupNorm::GroupNorm(const GroupNormOptions& options) : options_(options) {
  require(options.groups > 0 && options.channels > 0,
          "GroupNorm: groups and channels must be positive, but are {} and {}", options.groups,
          options.channels);
  require(options.channels % options.groups == 0, "GroupNorm: {} groups do not divide {} channels",
          options.groups, options.channels);
  if (!options.affine) return;
  weight_ = add_parameter("weight", Tensor::ones({options.channels}));
  bias_ = add_parameter("bias", Tensor::zeros({options.channels}));
}

Variable GroupNorm::forward(const Variable& input) {
  const Shape shape = input.shape();
  require(shape.size() >= 2 && shape[1] == options_.channels,
          "GroupNorm: expected an input of shape [N, {}, ...], but got {}", options_.channels,
          shape);
  return group_norm(input, options_.groups, weight_, bias_, options_.epsilon);
}

}  // namespace lockstep::nn
