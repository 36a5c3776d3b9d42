#include "lockstep/autograd/normalization.h"

#include <algorithm>
#include <string_view>

#include "lockstep/autograd/function.h"
#include "lockstep/autograd/ops.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/layer_norm_ops.h"

namespace lockstep {

using internal::require;

namespace {

void check_norm_arguments(std::string_view op, const Tensor& input, const Shape& affine_shape,
                          const Tensor& weight, const Tensor& bias, double epsilon) {
  require(is_floating(input.dtype()), "{}: expected a floating-point input, but got {}", op,
          input.dtype());
  require(epsilon >= 0, "{}: epsilon must not be negative, but is {}", op, epsilon);
  for (const auto& [name, tensor] : {std::pair{"weight", weight}, std::pair{"bias", bias}}) {
    if (!tensor.defined()) continue;
    require(tensor.shape() == affine_shape, "{}: expected a {} of shape {}, but got {}", op, name,
            affine_shape, tensor.shape());
    require(tensor.device() == input.device(), "{}: the input is on {}, but the {} is on {}", op,
            input.device(), name, tensor.device());
  }
}

/// The weight or the bias as the kernels take it.
Tensor affine_vector(const Tensor& values, double neutral, const Tensor& rows) {
  if (!values.defined()) return Tensor::full({rows.size(1)}, neutral, {.device = rows.device()});
  return values.to(DType::float32).contiguous().reshape({rows.size(1)});
}

}  // namespace

Variable layer_norm(const Variable& input, const Shape& normalized_shape, const Variable& weight,
                    const Variable& bias, double epsilon) {
  require(input.defined(), "layer_norm: the input is undefined");
  const Shape shape = input.shape();
  require(!normalized_shape.empty() && normalized_shape.size() <= shape.size() &&
              std::equal(normalized_shape.begin(), normalized_shape.end(),
                         shape.end() - normalized_shape.size()),
          "layer_norm: expected an input whose last dimensions are {}, but got {}",
          normalized_shape, shape);
  check_norm_arguments("layer_norm", input.value(), normalized_shape, weight.value(), bias.value(),
                       epsilon);

  const int64_t width = normalized_shape.numel();
  const Tensor rows =
      input.value().contiguous().reshape({shape.numel() / std::max<int64_t>(width, 1), width});
  const Tensor scale = affine_vector(weight.value(), 1, rows);
  const auto [values, moments] =
      internal::layer_norm_rows({rows, scale, affine_vector(bias.value(), 0, rows), epsilon});
  return autograd::record(
      "layer_norm", values.reshape(shape), {input, weight, bias}, {rows, scale, moments},
      [shape, normalized_shape](const autograd::Context& context) -> autograd::Gradients {
        const Tensor& x = context.saved(0);
        const auto grads =
            internal::layer_norm_rows_backward({context.grad().contiguous().reshape(x.shape()), x,
                                                context.saved(1), context.saved(2)});
        return {grads.input.reshape(shape),
                grads.weight_and_bias.select(0, 0).reshape(normalized_shape),
                grads.weight_and_bias.select(0, 1).reshape(normalized_shape)};
      });
}

Variable group_norm(const Variable& input, int64_t groups, const Variable& weight,
                    const Variable& bias, double epsilon) {
  require(input.defined(), "group_norm: the input is undefined");
  const Shape shape = input.shape();
  require(shape.size() >= 2, "group_norm: expected an input of shape [N, C, ...], but got {}",
          shape);
  const int64_t channels = shape[1];
  require(groups > 0 && channels % groups == 0, "group_norm: {} groups do not divide {} channels",
          groups, channels);
  check_norm_arguments("group_norm", input.value(), {channels}, weight.value(), bias.value(),
                       epsilon);

  Shape per_channel{channels};
  int64_t width = channels / groups;
  for (int dim = 2; dim < shape.size(); ++dim) {
    per_channel.push_back(1);
    width *= shape[dim];
  }
  const Variable rows = input.to(DType::float32).reshape({shape[0], groups, width});
  Variable result = layer_norm(rows, {width}, {}, {}, epsilon).reshape(shape);
  if (weight.defined()) result = result * weight.reshape(per_channel);
  if (bias.defined()) result = result + bias.reshape(per_channel);
  return result.to(input.value().dtype());
}

}  // namespace lockstep
