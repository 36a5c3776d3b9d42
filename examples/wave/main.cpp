// The program of docs/tutorial.md: a small network learns a sine wave.

#include <cmath>
#include <vector>

#include <lockstep/autograd/ops.h>
#include <lockstep/nn/layers.h>
#include <lockstep/train/run.h>

using namespace lockstep;

namespace {

data::TensorDictDataset points(int64_t count, Rng rng) {
  const Tensor x = rand({count, 1}, rng) * 6 - 3;
  std::vector<float> y = x.to_vector();
  for (float& value : y) value = std::sin(2 * value);
  return data::TensorDictDataset({{"x", x}, {"y", Tensor::from(y)}});
}

train::Data make_data() {
  return {.train = points(8192, Rng(1)), .validation = points(1000, Rng(2)), .name = "a sine wave"};
}

nn::Sequential make_model(Rng& rng, const train::Options& options) {
  const auto width = options.get<int64_t>("width");
  nn::Sequential model;
  model.append(nn::Linear({.in = 1, .out = width}, rng));
  model.append(nn::Relu());
  model.append(nn::Linear({.in = width, .out = 1}, rng));
  return model;
}

Variable error(nn::Module& model, const data::Batch& batch) {
  return model(batch.at("x")).squeeze(1) - batch.at("y");
}

Variable squared_error(nn::Module& model, const data::Batch& batch) {
  return pow(error(model, batch), 2);
}

StateDict evaluate(nn::Module& model, const data::Batch& batch) {
  return {{"mae", abs(error(model, batch)).value()}};
}

}  // namespace

int main(int argc, char** argv) {
  const train::Task task{
      .name = "wave",
      .data = make_data,
      .model = make_model,
      .loss = squared_error,
      .capturable = true,
      .metrics = {{"mae"}},
      .evaluate = evaluate,
      .flags = {{"width", 64, "Size of the hidden layer", {1, 4096}}},
      .defaults = {.optimizer = "adam", .lr = 0.02, .epochs = 20},
  };
  return train::run(task, argc, argv);
}
