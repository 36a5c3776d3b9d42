#include "bench/layers.h"

#include "bench/made_up_data.h"

namespace lockstep::cli::bench {
namespace {

using Type = Layer::Type;

/// Follows a picture through a network. The modules themselves know no sizes until they run.
struct Walk {
  void add(Type type, int64_t out, int64_t kernel = 1, int64_t stride = 1, int64_t padding = 0) {
    layers.push_back({type, channels, out, side, kernel, stride, padding, layers.empty()});
    channels = out;
    side = layers.back().out_side();
  }
  void conv_and_norm(int64_t out, int64_t kernel, int64_t stride = 1) {
    add(Type::conv, out, kernel, stride, kernel / 2);
    add(Type::batch_norm, out);
  }
  void max_pool(int64_t kernel, int64_t padding = 0) {
    add(Type::max_pool, channels, kernel, 2, padding);
  }
  void linear(int64_t out) {
    channels *= side * side;
    side = 1;
    add(Type::linear, out);
  }

  int64_t channels;
  int64_t side;
  std::vector<Layer> layers{};
};

void lenet(Walk& walk) {
  walk.add(Type::conv, 6, 5, 1, walk.channels == 1 ? 2 : 0);
  walk.max_pool(2);
  walk.add(Type::conv, 16, 5);
  walk.max_pool(2);
  walk.linear(120);
  walk.linear(84);
}

void alexnet(Walk& walk) {
  walk.add(Type::conv, 64, 11, 4, 2);
  walk.max_pool(3);
  walk.add(Type::conv, 192, 5, 1, 2);
  walk.max_pool(3);
  for (const int64_t out : {384, 256, 256}) walk.add(Type::conv, out, 3, 1, 1);
  walk.max_pool(3);
  walk.add(Type::avg_pool, 256, 6);
  walk.linear(4096);
  walk.linear(4096);
}

void residual_block(Walk& walk, const std::string& arch, int64_t width, int64_t stride) {
  const int64_t in = walk.channels;
  const int64_t side = walk.side;
  if (arch == "resnet50") {
    walk.conv_and_norm(width, 1);
    walk.conv_and_norm(width, 3, stride);
    walk.conv_and_norm(4 * width, 1);
  } else {
    walk.conv_and_norm(width, 3, stride);
    walk.conv_and_norm(width, 3);
  }
  const int64_t out = walk.channels;
  if (in == out || arch == "resnet20") return;
  walk.channels = in;  // The shortcut starts from the block's input.
  walk.side = side;
  walk.conv_and_norm(out, 1, stride);
}

void resnet(Walk& walk, const std::string& arch, bool has_imagenet_stem) {
  std::vector<int> blocks = {3, 4, 6, 3};
  if (arch == "resnet18") blocks = {2, 2, 2, 2};
  if (arch == "resnet20") blocks = {3, 3, 3};
  const int64_t width = arch == "resnet20" ? 16 : 64;
  if (has_imagenet_stem) {
    walk.conv_and_norm(width, 7, 2);
    walk.max_pool(3, 1);
  } else {
    walk.conv_and_norm(width, 3);
  }
  for (size_t stage = 0; stage < blocks.size(); ++stage) {
    for (int block = 0; block < blocks[stage]; ++block)
      residual_block(walk, arch, width << stage, stage > 0 && block == 0 ? 2 : 1);
  }
  walk.add(Type::avg_pool, walk.channels, 1);
}

}  // namespace

int64_t Layer::out_side() const {
  return type == Type::avg_pool ? kernel : (side + 2 * padding - kernel) / stride + 1;
}

int64_t Layer::flop() const {
  if (type != Type::conv && type != Type::linear) return 0;
  return 2 * in * out * kernel * kernel * out_side() * out_side();
}

std::vector<Layer> layers_of(const Request& request) {
  const train::DummyShape data = data_shape_of(request);
  Walk walk{data.channels, request.image_size};
  if (request.arch == "lenet") {
    lenet(walk);
  } else if (request.arch == "alexnet") {
    alexnet(walk);
  } else {
    resnet(walk, request.arch, request.dataset == "imagenet");
  }
  walk.linear(data.classes);
  return walk.layers;
}

int64_t training_flop(const std::vector<Layer>& layers) {
  int64_t total = 0;
  for (const Layer& layer : layers) total += layer.flop() * (layer.reads_pictures ? 2 : 3);
  return total;
}

}  // namespace lockstep::cli::bench
