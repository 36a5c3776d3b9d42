#include "bench/op_call.h"

#include "lockstep/autograd/function.h"
#include "lockstep/autograd/image_ops.h"
#include "lockstep/autograd/ops.h"
#include "lockstep/tensor/random.h"

namespace lockstep::cli::bench {
namespace {

using Type = Layer::Type;

/// The first dimension repeats one slice: drawing every number would take longer than the timing.
Tensor noise(const Shape& shape, DType dtype, Device device) {
  Shape slice = shape;
  slice[0] = 1;
  Rng rng;
  const Layout layout = shape.size() == 4 ? Layout::channels_last : Layout::row_major;
  const TensorOptions options{dtype, device, layout};
  return Tensor::empty(shape, options).copy_from(randn(slice, rng, options));
}

/// Asks for a gradient and drops it, where a leaf would take time to store it.
Variable operand(const Tensor& value, bool wants_gradient) {
  if (!wants_gradient) return value;
  return autograd::record("operand", value, {Variable::parameter(Tensor::zeros({}))}, {},
                          [](const autograd::Context&) { return autograd::Gradients(1); });
}

std::function<Variable()> prepare_forward(const Layer& layer, Pass pass, int64_t batch_size,
                                          DType dtype, Device device) {
  const Shape shape = layer.type == Type::linear
                          ? Shape{batch_size, layer.in}
                          : Shape{batch_size, layer.in, layer.side, layer.side};
  const Variable input = operand(noise(shape, dtype, device), pass != Pass::backward_weight);
  const auto weight_of = [&](const Shape& weight_shape, DType weight_type) {
    return operand(noise(weight_shape, weight_type, device), pass != Pass::backward_input);
  };
  if (layer.type == Type::conv) {
    const Variable weight =
        weight_of({layer.out, layer.in / layer.groups, layer.kernel, layer.kernel}, dtype);
    const Conv2dOptions options{layer.stride, layer.padding, layer.dilation, layer.groups};
    return [=] { return conv2d(input, weight, Variable(), options); };
  }
  if (layer.type == Type::linear) {
    const Variable weight = weight_of({layer.out, layer.in}, dtype);
    return [=] { return linear(input, weight); };
  }
  if (layer.type == Type::batch_norm) {
    const Variable weight = weight_of({layer.in}, DType::float32);
    const Variable bias = weight_of({layer.in}, DType::float32);
    const ChannelMoments running{Tensor::zeros({layer.in}, {.device = device}),
                                 Tensor::ones({layer.in}, {.device = device})};
    return [=] { return batch_norm(input, weight, bias, running, {.relu = true}); };
  }
  if (layer.type == Type::adaptive_avg_pool)
    return [=] { return adaptive_avg_pool2d(input, layer.kernel); };
  const Pool2dOptions options{layer.kernel, layer.stride, layer.padding};
  return [=] { return max_pool2d(input, options); };
}

}  // namespace

std::function<void()> prepare_call(const Layer& layer, Pass pass, int64_t batch_size, DType dtype,
                                   Device device) {
  const std::function<Variable()> forward = prepare_forward(layer, pass, batch_size, dtype, device);
  if (pass == Pass::forward) return [forward] { forward(); };
  const Variable output = forward();
  const BackwardOptions options{.gradient = noise(output.shape(), dtype, device),
                                .retain_graph = true};
  return [output, options] { output.backward(options); };
}

}  // namespace lockstep::cli::bench
