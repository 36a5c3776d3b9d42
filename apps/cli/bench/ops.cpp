#include "bench/ops.h"

#include <algorithm>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"

#include "bench/op_call.h"
#include "bench/timer.h"
#include "loop/device.h"

namespace lockstep::cli::bench {
namespace {

using Type = Layer::Type;

struct Op {
  std::string name;
  Layer layer;
  Pass pass;
  int64_t calls_per_step;
};

std::string name_of(const Layer& layer) {
  if (layer.type == Type::linear) return fmt::format("matmul {}-{}", layer.in, layer.out);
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

bool matches(const Op& op, const std::string& filter) {
  return op.name.find(filter) != std::string::npos;
}

/// For each picture, the elements that no implementation can avoid reading or writing once.
int64_t least_traffic(const Op& op) {
  const Layer& layer = op.layer;
  const int64_t input = layer.in * layer.side * layer.side;
  const int64_t output = layer.out * layer.out_side() * layer.out_side();
  const bool rereads_input = layer.type == Type::batch_norm && op.pass == Pass::backward;
  return input + output + (rereads_input ? input : 0);
}

Result measure(const Op& op, const Request& request, dist::ProcessGroup& group) {
  const DType dtype = train::compute_type(config_of(request)).value_or(DType::float32);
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
    const auto lets_through = [&](const std::string& filter) { return matches(op, filter); };
    if (request.filters.empty() || std::ranges::any_of(request.filters, lets_through))
      results.push_back(measure(op, request, group));
  }
  return results;
}

void check_filters(const Request& request) {
  if (request.filters.empty()) return;
  const std::vector<Op> ops = ops_of(request);
  for (const std::string& filter : request.filters) {
    if (std::ranges::any_of(ops, [&](const Op& op) { return matches(op, filter); })) continue;
    internal::reject(R"(--filter: no op of {} has "{}" in its name; the first is "{}")",
                     request.arch, internal::escape_controls(filter), ops.front().name);
  }
}

}  // namespace lockstep::cli::bench
