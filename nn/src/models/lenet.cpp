#include "lockstep/nn/models.h"

namespace lockstep::nn {

Sequential lenet(const LenetOptions& options, Rng& rng) {
  const bool is_mnist = options.input == LenetInput::mnist;
  // ReLU and max-pooling commute, and pooling first leaves ReLU a quarter of the work.
  Sequential net;
  net.append(
      "conv1",
      Conv2d({.in = is_mnist ? 1 : 3, .out = 6, .kernel = 5, .padding = is_mnist ? 2 : 0}, rng));
  net.append("pool1", MaxPool2d());
  net.append("relu1", Relu());
  net.append("conv2", Conv2d({.in = 6, .out = 16, .kernel = 5}, rng));
  net.append("pool2", MaxPool2d());
  net.append("relu2", Relu());
  net.append("flatten", Flatten());
  net.append("fc1", Linear({.in = 400, .out = 120}, rng));
  net.append("relu3", Relu());
  net.append("fc2", Linear({.in = 120, .out = 84}, rng));
  net.append("relu4", Relu());
  net.append("fc3", Linear({.in = 84, .out = options.classes}, rng));
  return net;
}

}  // namespace lockstep::nn
