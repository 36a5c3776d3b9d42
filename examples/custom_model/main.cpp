// A module of your own, trained on any number of ranks:
//
//     lockstep launch -n 2 -- build/custom_model

#include <bit>
#include <cstdint>
#include <exception>
#include <iostream>

#include <lockstep/dist/ddp.h>
#include <lockstep/dist/init.h>
#include <lockstep/dist/metrics.h>
#include <lockstep/nn/layers.h>
#include <lockstep/nn/loss.h>
#include <lockstep/nn/optimizers.h>

using namespace lockstep;

namespace {

constexpr int64_t features = 8;
constexpr int64_t hidden = 32;
constexpr int64_t classes = 4;
constexpr int64_t batch_size = 64;

/// A layer that a second one gates, with a learned scale on the result.
class GatedNet : public nn::Module {
 public:
  explicit GatedNet(Rng& rng)
      : value_(add_module("value", nn::Linear({.in = features, .out = hidden}, rng))),
        gate_(add_module("gate", nn::Linear({.in = features, .out = hidden}, rng))),
        head_(add_module("head", nn::Linear({.in = hidden, .out = classes}, rng))),
        scale_(add_parameter("scale", Tensor::ones({classes}))) {}

  Variable forward(const Variable& x) override {
    return head_(value_(x) * sigmoid(gate_(x))) * scale_;
  }

 private:
  nn::Linear& value_;
  nn::Linear& gate_;
  nn::Linear& head_;
  Variable scale_;
};

/// The rule to learn: which of a point's first coordinates is the farthest from zero.
Tensor labels_of(const Tensor& points) {
  return argmax(abs(points.slice(1, 0, classes)), 1);
}

uint64_t checksum(const nn::Module& module) {
  uint64_t sum = 0;
  for (const Variable& parameter : module.parameters()) {
    for (const float weight : parameter.value().to_vector()) {
      sum = sum * 31 + std::bit_cast<uint32_t>(weight);
    }
  }
  return sum;
}

void train() {
  const auto group = dist::init_process_group();
  // Each rank draws its own weights and points. The wrapper then copies rank 0's weights to all.
  Rng rng = Rng(0).fork(group->rank());
  GatedNet model(rng);
  dist::DistributedDataParallel ddp(model, *group);
  nn::Adam adam(model.parameters(), {.lr = 0.01});

  for (int epoch = 0; epoch < 5; ++epoch) {
    dist::RunningMean epoch_loss;
    for (int step = 0; step < 40; ++step) {
      const Tensor points = randn({batch_size, features}, rng);
      adam.zero_grad();
      const Variable loss = nn::cross_entropy(ddp(points), labels_of(points));
      loss.backward();  // Averages the gradients over the ranks.
      adam.step();
      epoch_loss.add(loss.value(), batch_size);
    }
    const double mean = epoch_loss.reduce(*group);
    if (group->rank() == 0) std::cout << "epoch " << epoch << " loss " << mean << '\n';
  }
  std::cout << "weights " << std::hex << checksum(model) << '\n';
}

}  // namespace

int main() {
  try {
    train();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
