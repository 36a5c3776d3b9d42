#include "lockstep/autograd/ops.h"

#include <algorithm>

#include "lockstep/autograd/function.h"
#include "lockstep/autograd/image_ops.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"
#include "lockstep/tensor/random.h"

#include "bench/measure.h"
#include "loop/device.h"

namespace lockstep::cli::bench {
namespace {

using Type = Layer::Type;

/// A product has a backward pass for each operand. Other layers have only `backward`.
enum class Pass { forward, backward, backward_input, backward_weight };

struct Op {
  bool matches(const std::string& filter) const { return name.find(filter) != std::string::npos; }

  std::string name;
  Layer layer;
  Pass pass;
  int64_t calls_per_step;
};

std::string name_of(const Layer& layer) {
  if (layer.type == Type::linear) {
    const std::string rows = layer.rows > 1 ? fmt::format(" x{}", layer.rows) : "";
    return fmt::format("matmul {}-{}{}", layer.in, layer.out, rows);
  }
  const std::string maps = fmt::format("{} {}px", layer.out, layer.side);
  if (layer.type == Type::batch_norm) return "batch-norm " + maps;
  if (layer.type == Type::adaptive_avg_pool) return "avg-pool " + maps;
  std::string window = fmt::format("{0}x{0} s{1}", layer.kernel, layer.stride);
  if (layer.dilation > 1) window += fmt::format(" d{}", layer.dilation);
  if (layer.groups > 1) window += fmt::format(" g{}", layer.groups);
  if (layer.type == Type::max_pool) return fmt::format("max-pool {} {}", window, maps);
  return fmt::format("conv {} {}-{}", window, layer.in, maps);
}

std::vector<Op> ops_of(const Request& request) {
  const std::vector<Layer> layers = layers_of(request);
  std::vector<Op> ops;
  for (const Layer& layer : layers) {
    if (std::ranges::find(ops, layer, &Op::layer) != ops.end()) continue;
    const auto add = [&](Pass pass, const char* pass_name) {
      const bool is_unused = pass == Pass::backward_input && layer.reads_pictures;
      ops.push_back({fmt::format("{} b{} {}", name_of(layer), request.batch_size, pass_name), layer,
                     pass, is_unused ? 0 : std::ranges::count(layers, layer)});
    };
    add(Pass::forward, "forward");
    if (layer.flop() == 0) {
      add(Pass::backward, "backward");
    } else {
      add(Pass::backward_input, "backward-input");
      add(Pass::backward_weight, "backward-weight");
    }
  }
  return ops;
}

/// For each picture, the elements that no implementation can avoid reading or writing once.
int64_t least_traffic(const Op& op) {
  const Layer& layer = op.layer;
  const int64_t input = layer.in * layer.side * layer.side;
  const int64_t output = layer.out * layer.out_side() * layer.out_side();
  const bool rereads_input = layer.type == Type::batch_norm && op.pass == Pass::backward;
  return input + output + (rereads_input ? input : 0);
}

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
                          ? Shape{batch_size * layer.rows, layer.in}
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

/// Makes the operands, and returns what runs that pass on them as training would.
std::function<void()> prepare_call(const Layer& layer, Pass pass, int64_t batch_size, DType dtype,
                                   Device device) {
  const std::function<Variable()> forward = prepare_forward(layer, pass, batch_size, dtype, device);
  if (pass == Pass::forward) return [forward] { forward(); };
  const Variable output = forward();
  const BackwardOptions options{.gradient = noise(output.shape(), dtype, device),
                                .retain_graph = true};
  return [output, options] { output.backward(options); };
}

Result measure(const Op& op, const Request& request, dist::ProcessGroup& group) {
  const DType dtype = train::compute_type(request).value_or(DType::float32);
  const Timing timing =
      time_calls(group, prepare_call(op.layer, op.pass, request.batch_size, dtype, group.device()),
                 {.seconds = request.seconds});
  const bool is_product = op.layer.flop() > 0;
  const std::string unit = is_product ? "flop" : "bytes";
  const int64_t per_picture =
      is_product ? op.layer.flop() : least_traffic(op) * static_cast<int64_t>(size_of(dtype));
  const double amount = static_cast<double>(per_picture) * static_cast<double>(request.batch_size);
  return {.kind = "op",
          .name = op.name,
          .seconds = timing,
          .figures = {{unit, amount},
                      {unit + "_per_second", amount / timing.median},
                      {"calls_per_step", static_cast<double>(op.calls_per_step)}}};
}

}  // namespace

Results measure_ops(const Request& request, dist::ProcessGroup& group) {
  Results results;
  for (const Op& op : ops_of(request)) {
    const auto lets_through = [&](const std::string& filter) { return op.matches(filter); };
    if (request.filters.empty() || std::ranges::any_of(request.filters, lets_through))
      results.push_back(measure(op, request, group));
  }
  return results;
}

void check_filters(const Request& request) {
  if (request.filters.empty()) return;
  const std::vector<Op> ops = ops_of(request);
  for (const std::string& filter : request.filters) {
    if (std::ranges::any_of(ops, [&](const Op& op) { return op.matches(filter); })) continue;
    internal::reject(R"(--filter: no op of {} has "{}" in its name; the first is "{}")",
                     request.arch, internal::escape_controls(filter), ops.front().name);
  }
}

}  // namespace lockstep::cli::bench
