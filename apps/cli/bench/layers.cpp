#include <algorithm>

#include "lockstep/internal/check.h"

#include "bench/measure.h"
#include "vision/architectures.h"
#include "vision/datasets.h"

namespace lockstep::cli::bench {
namespace {

using Type = Layer::Type;

/// Collects the calls that this thread makes while it lives.
struct LayerLog {
  LayerLog() { internal::layer_log = &calls; }
  LayerLog(const LayerLog&) = delete;
  LayerLog& operator=(const LayerLog&) = delete;
  ~LayerLog() { internal::layer_log = nullptr; }

  std::vector<internal::LayerCall> calls;
};

int64_t side_of(Size2d size) {
  internal::require(size.height == size.width, "bench times square layers only, but met {} x {}",
                    size.height, size.width);
  return size.height;
}

Layer layer_of(const internal::LayerCall& call) {
  const Shape& input = call.input;
  internal::require(call.type != Type::linear || input.size() == 2,
                    "bench times linear layers on [N, features] only, but met {}", input);
  return {.type = call.type,
          .in = input[1],
          .out = call.out_channels,
          .side = input.size() == 4 ? side_of({input[2], input[3]}) : 1,
          .kernel = side_of(call.kernel),
          .stride = side_of(call.options.stride),
          .padding = side_of(call.options.padding),
          .dilation = side_of(call.options.dilation),
          .groups = call.options.groups,
          .rows = input[0],
          .reads_pictures = !call.input_requires_grad};
}

}  // namespace

int64_t Layer::out_side() const {
  if (type == Type::adaptive_avg_pool) return kernel;
  return (side + 2 * padding - dilation * (kernel - 1) - 1) / stride + 1;
}

int64_t Layer::flop() const {
  if (type != Type::conv && type != Type::linear) return 0;
  return 2 * rows * (in / groups) * out * kernel * kernel * out_side() * out_side();
}

std::vector<Layer> layers_of(const Request& request) {
  const vision::DatasetInfo& set = vision::dataset_info(request.dataset);
  const int64_t side = request.image_size;
  Rng rng;
  nn::Sequential model =
      vision::architecture(request.arch).build({set.classes, set.channels, set.stem(), side}, rng);
  LayerLog log;
  model.eval();
  model(Tensor::zeros({1, set.channels, side, side}, {.layout = Layout::channels_last}));
  std::vector<Layer> layers(log.calls.size());
  std::ranges::transform(log.calls, layers.begin(), layer_of);
  return layers;
}

int64_t training_flop(const std::vector<Layer>& layers) {
  int64_t total = 0;
  for (const Layer& layer : layers) total += layer.flop() * (layer.reads_pictures ? 2 : 3);
  return total;
}

}  // namespace lockstep::cli::bench
