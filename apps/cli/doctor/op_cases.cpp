#include "lockstep/internal/activation_ops.h"
#include "lockstep/internal/gradient_ops.h"
#include "lockstep/internal/layer_norm_ops.h"
#include "lockstep/internal/training_ops.h"
#include "lockstep/tensor/activations.h"
#include "lockstep/tensor/indexing.h"

#include "doctor/checks.h"

namespace lockstep::cli {

Tensor Operands::placed(const Tensor& values) const {
  const Layout layout = values.ndim() == 4 ? Layout::channels_last : Layout::row_major;
  return values.to(rounding_).to(options_.dtype).to(options_.device).contiguous(layout);
}

namespace {

Results copies(Operands& in) {
  const Tensor x = in.normal({5, 37});
  std::vector<internal::Conversion> both = {{Tensor::empty_like(x), in.wide(x.shape())},
                                            {in.wide(x.shape()), x, true}};
  internal::convert_each(both);
  return {x.transpose(0, 1).contiguous(),
          x.to(DType::float32),
          x.to(DType::int32),
          cat({x, x.slice(1, 1, 30, 2)}, 1),
          Tensor::full({67}, 1.5, in.options()),
          both[0].target,
          both[1].target};
}

Results unary(Operands& in) {
  const Tensor x = in.normal({301});
  const Tensor above_zero = in.positive({301});
  return {-x,      abs(x),     sign(x),         relu(x),         exp(x),
          tanh(x), sigmoid(x), log(above_zero), sqrt(above_zero)};
}

Results activations(Operands& in) {
  using internal::Activation;
  const Tensor x = in.normal({301});
  Results all = {erf(x), gelu(x), gelu(x, GeluApproximation::tanh), silu(x)};
  for (const Activation function :
       {Activation::erf, Activation::gelu, Activation::gelu_tanh, Activation::silu}) {
    all.push_back(internal::activation_backward(function, in.normal({301}), x));
  }
  return all;
}

Results binary(Operands& in) {
  const Tensor a = in.normal({7, 40});
  const Tensor b = in.positive({7, 40});
  return {a + b,
          a - b,
          a * in.normal({40}),
          a / b,
          pow(b, 1.5),
          maximum(a, b),
          minimum(a, b),
          equal(a, abs(a)),
          not_equal(a, abs(a)),
          less(a, b),
          less_equal(a, b),
          internal::relu_backward(b, a),
          where(less(a, 0), a, b)};
}

Results random_numbers(Operands& in) {
  Rng rng(1);
  return {rand({301}, rng, in.options()), randn({301}, rng, in.options())};
}

Results reductions(Operands& in) {
  const Tensor x = in.normal({3, 70, 5});
  Results clipped = {in.normal({9000}), in.normal({5})};
  const Tensor norm = internal::clip_norm(clipped, 10);
  return {sum(x, {1}),
          sum(in.positive({9000})),
          internal::sum_of_squares(x),
          max(x, {1}),
          min(x, {2}),
          argmax(x, 1),
          norm,
          clipped[0],
          clipped[1]};
}

Results indexing(Operands& in) {
  const Tensor x = in.normal({3, 37});
  const Tensor index = Tensor::from<int64_t>({2, 0, 2, 1, 1, 2}, {3, 2}).to(x.device());
  return {gather(x, 1, index), scatter_add(x, 0, index, in.normal({3, 2})), flip(x, {1}),
          pad(x, {2, 1}, {.mode = PadMode::reflect})};
}

/// The products of a linear layer's forward and backward passes, and a batch.
Results products(Operands& in) {
  const Tensor x = in.normal({16, 64});
  const Tensor weight = in.normal({24, 64});
  const Tensor grad = in.normal({16, 24});
  return {internal::matmul_with_bias(x, weight.transpose(0, 1), in.normal({24})),
          matmul(grad, weight), matmul(grad.transpose(0, 1), x),
          matmul(in.normal({3, 5, 7}), in.normal({3, 7, 9}))};
}

struct Layer {
  Tensor input;
  Tensor weight;
  Tensor grad;
  Conv2dOptions options;
};

/// Runs the pass on a layer from inside a network, and on a first one.
template <Tensor (*Pass)(Operands&, const Layer&)>
Results on_layers(Operands& in) {
  const Layer inner{in.normal({2, 16, 8, 8}),
                    in.normal({16, 16, 3, 3}),
                    in.normal({2, 16, 8, 8}),
                    {.padding = 1}};
  const Layer first{
      in.normal({2, 3, 11, 9}), in.normal({6, 3, 5, 5}), in.normal({2, 6, 4, 3}), {.stride = 2}};
  return {Pass(in, inner), Pass(in, first)};
}

Tensor convolution(Operands& in, const Layer& layer) {
  return conv2d(layer.input, layer.weight, in.normal({layer.weight.size(0)}), layer.options);
}

Tensor input_gradient(Operands& /*in*/, const Layer& layer) {
  return internal::conv2d_backward_input(layer.grad, layer.weight, layer.input.shape(),
                                         layer.options);
}

Tensor weight_gradient(Operands& /*in*/, const Layer& layer) {
  return internal::conv2d_backward_weight(layer.grad, layer.input, layer.weight.shape(),
                                          layer.options);
}

template <Results (*Run)(Operands&, const Tensor&), int Batch = 2>
Results on_images(Operands& in) {
  Results all;
  // Kernels take 16 bytes at a time where the channels allow it, and else single elements.
  for (const int64_t channels : {16, 3}) {
    for (const Tensor& result : Run(in, in.normal({Batch, channels, 7, 6}))) all.push_back(result);
  }
  return all;
}

constexpr Pool2dOptions overlapping{.kernel = 3, .stride = 2, .padding = 1};

Results max_pooling(Operands& in, const Tensor& x) {
  const auto [values, positions] = internal::max_pool2d_with_positions(x, overlapping);
  const Tensor grad = in.normal(values.shape());
  return {values, positions,
          internal::max_pool2d_backward(grad, positions, x.shape(), overlapping)};
}

Results average_pooling(Operands& in, const Tensor& x) {
  const Tensor fixed = avg_pool2d(x, overlapping);
  const Tensor adaptive = adaptive_avg_pool2d(x, 2);
  return {fixed, internal::avg_pool2d_backward(in.normal(fixed.shape()), x.shape(), overlapping),
          adaptive, internal::adaptive_avg_pool2d_backward(in.normal(adaptive.shape()), x.shape())};
}

internal::Normalization normalization_for(Operands& in, const Tensor& x) {
  const Shape channels = {x.size(1)};
  return {{in.wide(channels), in.wide(channels)}, in.wide(channels), in.wide(channels), 1e-5};
}

/// So many that several blocks of a GPU share each sum.
constexpr int images_to_normalize = 27;

Results normalization(Operands& in, const Tensor& x) {
  const auto [mean, variance] = channel_moments(x);
  const internal::RunningUpdate running{{in.wide(mean.shape()), in.wide(mean.shape())},
                                        0.1,
                                        Tensor::zeros({}, {DType::int64, x.device()})};
  const internal::Normalization given = normalization_for(in, x);
  return {mean,
          variance,
          internal::fused_batch_norm({x, given}, running).values,
          internal::fused_batch_norm({x, given, in.normal(x.shape()), true}).values,
          running.moments.mean,
          running.moments.variance,
          running.batches};
}

Results normalization_backward(Operands& in, const Tensor& x) {
  const internal::Normalization given = normalization_for(in, x);
  // So large a residual decides the ReLU, where rounding might not decide alike on each device.
  const Tensor residual = sign(in.normal(x.shape())) * 64;
  const Tensor mask = internal::fused_batch_norm({x, given, residual, true, true}).relu_mask;
  const auto grads = internal::batch_norm_backward(
      {in.normal(x.shape()), in.normal(x.shape()), x, mask, given, true}, true);
  return {grads.input, grads.weight, grads.bias, grads.residual};
}

Results layer_normalization(Operands& in) {
  const Tensor x = in.normal({11, 45});
  const Tensor weight = in.wide({45});
  const auto [values, moments] = internal::layer_norm_rows({x, weight, in.wide({45}), 1e-5});
  const auto grads = internal::layer_norm_rows_backward({in.normal(x.shape()), x, weight, moments});
  return {values, moments, grads.input, grads.weight_and_bias};
}

Results cross_entropy(Operands& in) {
  const Tensor labels = Tensor::arange(9).to(in.options().device);
  const auto [losses, grads] = internal::cross_entropy_rows(in.normal({9, 100}), labels, 0.1);
  return {losses, grads};
}

Results sgd(Operands& in) {
  internal::ParameterUpdate update{in.normal({301}), in.normal({301}), in.normal({301})};
  internal::sgd_update({&update, 1}, {.momentum = 0.9, .weight_decay = 0.1, .nesterov = true},
                       {.lr = in.wide({}), .skip = {}});
  return {update.value, update.first_moment};
}

Results adam(Operands& in) {
  internal::ParameterUpdate update{in.normal({301}), in.normal({301}), in.normal({301}),
                                   in.positive({301}),
                                   Tensor::full({}, 3, {DType::int64, in.options().device})};
  const internal::AdamRule rule{
      .beta1 = 0.9, .beta2 = 0.99, .epsilon = 1e-8, .weight_decay = 0.1, .decoupled_decay = true};
  internal::adam_update({&update, 1}, rule, {.lr = in.wide({}), .skip = {}});
  return {update.value, update.first_moment, update.second_moment, update.steps};
}

Results loss_scaling(Operands& in) {
  Results finite = {in.normal({301})};
  Results infinite = {in.normal({5}), in.positive({67}) / 0};
  const Tensor no = internal::unscale(finite, in.wide({}));
  const Tensor yes = internal::unscale(infinite, in.wide({}));
  Results kept = {in.normal({301})};
  Results replaced = {in.normal({301})};
  internal::copy_each(kept, finite, no);
  internal::copy_each(replaced, finite, yes);
  return {finite[0], no, yes, kept[0], replaced[0]};
}

}  // namespace

std::vector<OpCase> op_cases() {
  return {{"copy, cast and fill", copies},
          {"unary functions", unary},
          {"activations and their backward", activations},
          {"binary functions and where", binary},
          {"random numbers", random_numbers},
          {"reductions", reductions},
          {"indexing and padding", indexing},
          {"matmul", products, Provider::cublas},
          {"conv2d", on_layers<convolution>, Provider::cudnn},
          {"conv2d backward to the input", on_layers<input_gradient>, Provider::cudnn},
          {"conv2d backward to the weight", on_layers<weight_gradient>, Provider::cudnn},
          {"max pooling and its backward", on_images<max_pooling>},
          {"average pooling and its backward", on_images<average_pooling>},
          {"batch norm", on_images<normalization, images_to_normalize>},
          {"batch norm backward", on_images<normalization_backward, images_to_normalize>},
          {"layer norm and its backward", layer_normalization},
          {"cross entropy and its backward", cross_entropy},
          {.name = "SGD", .run = sgd, .is_float32_only = true},
          {.name = "Adam", .run = adam, .is_float32_only = true},
          {.name = "loss scaling", .run = loss_scaling, .is_float32_only = true}};
}

}  // namespace lockstep::cli
