#include <cmath>
#include <initializer_list>
#include <string>

#include "lockstep/nn/models.h"

namespace lockstep::nn {
namespace {

/// A convolution without bias that keeps the size at stride 1, with He's initialisation.
Conv2d resnet_conv(int64_t in, int64_t out, int64_t kernel, int64_t stride, Rng& rng) {
  Conv2d conv({.in = in,
               .out = out,
               .kernel = kernel,
               .stride = stride,
               .padding = kernel / 2,
               .bias = false},
              rng);
  const auto fan_out = static_cast<double>(out * kernel * kernel);
  conv.weight().value().copy_from(randn(conv.weight().shape(), rng)) *= std::sqrt(2 / fan_out);
  return conv;
}

/// What a shortcut does where a block halves the size and adds channels.
enum class Shortcut { projection, zero_padding };

/// Keeps every second pixel, and surrounds the channels with zeros.
class ZeroPaddingShortcut : public Module {
 public:
  explicit ZeroPaddingShortcut(int64_t added_channels) : added_channels_(added_channels) {}

  Variable forward(const Variable& input) override {
    const Variable kept = input.slice(2, 0, input.size(2), 2).slice(3, 0, input.size(3), 2);
    const Tensor zeros =
        Tensor::zeros({kept.size(0), added_channels_ / 2, kept.size(2), kept.size(3)},
                      {kept.value().dtype(), kept.value().device(), Layout::channels_last});
    return cat({zeros, kept, zeros}, 1);
  }

 private:
  int64_t added_channels_;
};

struct BlockShape {
  int64_t in;
  int64_t out;
  int64_t stride;
  Shortcut shortcut;
};

/// Empty where the block keeps its input's shape.
Sequential make_shortcut(const BlockShape& shape, Rng& rng) {
  if (shape.in == shape.out && shape.stride == 1) return Sequential();
  if (shape.shortcut == Shortcut::zero_padding)
    return Sequential(ZeroPaddingShortcut(shape.out - shape.in));
  return Sequential{resnet_conv(shape.in, shape.out, 1, shape.stride, rng),
                    BatchNorm2d({.channels = shape.out})};
}

class BasicBlock : public Module {
 public:
  BasicBlock(const BlockShape& shape, Rng& rng)
      : conv1_(add_module("conv1", resnet_conv(shape.in, shape.out, 3, shape.stride, rng))),
        bn1_(add_module("bn1", BatchNorm2d({.channels = shape.out, .relu = true}))),
        conv2_(add_module("conv2", resnet_conv(shape.out, shape.out, 3, 1, rng))),
        bn2_(add_module("bn2", BatchNorm2d({.channels = shape.out, .relu = true}))),
        downsample_(add_module("downsample", make_shortcut(shape, rng))) {}

  Variable forward(const Variable& input) override {
    const Variable branch = conv2_(bn1_(conv1_(input)));
    return bn2_.forward_with_residual(branch, downsample_(input));
  }

 private:
  Conv2d& conv1_;
  BatchNorm2d& bn1_;
  Conv2d& conv2_;
  BatchNorm2d& bn2_;
  Sequential& downsample_;
};

/// Its 3x3 convolution works on a quarter of the channels, and takes the stride.
class Bottleneck : public Module {
 public:
  Bottleneck(const BlockShape& shape, Rng& rng)
      : conv1_(add_module("conv1", resnet_conv(shape.in, shape.out / 4, 1, 1, rng))),
        bn1_(add_module("bn1", BatchNorm2d({.channels = shape.out / 4, .relu = true}))),
        conv2_(
            add_module("conv2", resnet_conv(shape.out / 4, shape.out / 4, 3, shape.stride, rng))),
        bn2_(add_module("bn2", BatchNorm2d({.channels = shape.out / 4, .relu = true}))),
        conv3_(add_module("conv3", resnet_conv(shape.out / 4, shape.out, 1, 1, rng))),
        bn3_(add_module("bn3", BatchNorm2d({.channels = shape.out, .relu = true}))),
        downsample_(add_module("downsample", make_shortcut(shape, rng))) {}

  Variable forward(const Variable& input) override {
    const Variable branch = conv3_(bn2_(conv2_(bn1_(conv1_(input)))));
    return bn3_.forward_with_residual(branch, downsample_(input));
  }

 private:
  Conv2d& conv1_;
  BatchNorm2d& bn1_;
  Conv2d& conv2_;
  BatchNorm2d& bn2_;
  Conv2d& conv3_;
  BatchNorm2d& bn3_;
  Sequential& downsample_;
};

struct Body {
  int64_t stem_channels;
  int64_t first_stage_channels;  ///< Each later stage doubles them, and halves the size.
  std::initializer_list<int> blocks_by_stage;
  Shortcut shortcut = Shortcut::projection;
};

template <typename Block>
Sequential resnet(const ResnetOptions& options, const Body& body, Rng& rng) {
  const bool is_large = options.stem == Stem::imagenet;
  int64_t channels = body.stem_channels;
  Sequential net;
  net.append("conv1",
             resnet_conv(options.in_channels, channels, is_large ? 7 : 3, is_large ? 2 : 1, rng));
  net.append("bn1", BatchNorm2d({.channels = channels, .relu = true}));
  if (is_large) net.append("maxpool", MaxPool2d({.kernel = 3, .stride = 2, .padding = 1}));

  for (int number = 0; const int blocks : body.blocks_by_stage) {
    const int64_t width = body.first_stage_channels << number;
    Sequential& stage = net.append("layer" + std::to_string(++number), Sequential());
    for (int block = 0; block < blocks; ++block) {
      stage.append(Block({channels, width, number > 1 && block == 0 ? 2 : 1, body.shortcut}, rng));
      channels = width;
    }
  }

  net.append("avgpool", AdaptiveAvgPool2d(1));
  net.append("flatten", Flatten());
  net.append("fc", Linear({.in = channels, .out = options.classes}, rng));
  return net;
}

}  // namespace

Sequential resnet18(const ResnetOptions& options, Rng& rng) {
  return resnet<BasicBlock>(options, {64, 64, {2, 2, 2, 2}}, rng);
}

Sequential resnet34(const ResnetOptions& options, Rng& rng) {
  return resnet<BasicBlock>(options, {64, 64, {3, 4, 6, 3}}, rng);
}

Sequential resnet50(const ResnetOptions& options, Rng& rng) {
  return resnet<Bottleneck>(options, {64, 256, {3, 4, 6, 3}}, rng);
}

Sequential resnet20(const CifarResnetOptions& options, Rng& rng) {
  return resnet<BasicBlock>({options.classes, Stem::cifar, options.in_channels},
                            {16, 16, {3, 3, 3}, Shortcut::zero_padding}, rng);
}

}  // namespace lockstep::nn
