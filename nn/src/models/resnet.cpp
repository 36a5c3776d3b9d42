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

class BasicBlock : public Module {
 public:
  BasicBlock(int64_t in, int64_t out, Shortcut shortcut, Rng& rng)
      : conv1_(add_module("conv1", resnet_conv(in, out, 3, in == out ? 1 : 2, rng))),
        bn1_(add_module("bn1", BatchNorm2d({.channels = out, .relu = true}))),
        conv2_(add_module("conv2", resnet_conv(out, out, 3, 1, rng))),
        bn2_(add_module("bn2", BatchNorm2d({.channels = out, .relu = true}))),
        downsample_(add_module("downsample", Sequential())) {
    if (in == out) return;
    if (shortcut == Shortcut::projection) {
      downsample_.append(resnet_conv(in, out, 1, 2, rng));
      downsample_.append(BatchNorm2d({.channels = out}));
    } else {
      downsample_.append(ZeroPaddingShortcut(out - in));
    }
  }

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

struct Body {
  std::initializer_list<int64_t> widths;  ///< Of each stage. Each after the first halves the size.
  int blocks_per_stage;
  Shortcut shortcut;
};

Sequential resnet(const ResnetOptions& options, const Body& body, Rng& rng) {
  const bool is_large = options.stem == Stem::imagenet;
  int64_t channels = *body.widths.begin();
  Sequential net;
  net.append("conv1",
             resnet_conv(options.in_channels, channels, is_large ? 7 : 3, is_large ? 2 : 1, rng));
  net.append("bn1", BatchNorm2d({.channels = channels, .relu = true}));
  if (is_large) net.append("maxpool", MaxPool2d({.kernel = 3, .stride = 2, .padding = 1}));

  for (int number = 1; const int64_t width : body.widths) {
    Sequential& stage = net.append("layer" + std::to_string(number++), Sequential());
    for (int block = 0; block < body.blocks_per_stage; ++block) {
      stage.append(BasicBlock(channels, width, body.shortcut, rng));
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
  return resnet(options, {{64, 128, 256, 512}, 2, Shortcut::projection}, rng);
}

Sequential resnet20(const CifarResnetOptions& options, Rng& rng) {
  return resnet({options.classes, Stem::cifar, options.in_channels},
                {{16, 32, 64}, 3, Shortcut::zero_padding}, rng);
}

}  // namespace lockstep::nn
