// A convolutional autoencoder on MNIST. The trainer adds the flags, ranks, checkpoints and report:
//
//     lockstep launch -n 2 -- autoencoder DATA --epochs 3

#include <lockstep/autograd/ops.h>
#include <lockstep/data/download.h>
#include <lockstep/data/mnist.h>
#include <lockstep/nn/layers.h>
#include <lockstep/nn/loss.h>
#include <lockstep/train/run.h>

using namespace lockstep;

namespace {

train::Data mnist(const train::Options& options) {
  if (options.get<bool>("download")) data::download(data::DatasetName::mnist, options.data);
  return {.train = data::Mnist(options.data, data::Split::train),
          .validation = data::Mnist(options.data, data::Split::test),
          .name = "mnist"};
}

/// From 1 x 28 x 28 pixels to a code of --latent numbers, and back.
nn::Sequential autoencoder(Rng& rng, const train::Options& options) {
  const auto latent = options.get<int64_t>("latent");
  nn::Sequential model;
  model.append(nn::Conv2d({.in = 1, .out = 16, .kernel = 4, .stride = 2, .padding = 1}, rng));
  model.append(nn::Relu());
  model.append(nn::Conv2d({.in = 16, .out = 32, .kernel = 4, .stride = 2, .padding = 1}, rng));
  model.append(nn::Relu());
  model.append(nn::Conv2d({.in = 32, .out = latent, .kernel = 7}, rng));

  model.append(nn::ConvTranspose2d({.in = latent, .out = 32, .kernel = 7}, rng));
  model.append(nn::Relu());
  model.append(
      nn::ConvTranspose2d({.in = 32, .out = 16, .kernel = 4, .stride = 2, .padding = 1}, rng));
  model.append(nn::Relu());
  model.append(
      nn::ConvTranspose2d({.in = 16, .out = 1, .kernel = 4, .stride = 2, .padding = 1}, rng));
  return model;
}

/// One loss for each sample, so that the trainer can weight batches and validate exactly.
Variable reconstruction_error(nn::Module& model, const data::Batch& batch) {
  return mean(nn::mse_loss(model(batch.images), batch.images, {nn::Reduction::none}), {1, 2, 3});
}

}  // namespace

int main(int argc, char** argv) {
  const train::Task task{
      .name = "autoencoder",
      .data = mnist,
      .model = autoencoder,
      .loss = reconstruction_error,
      .capturable = true,
      .flags = {{"latent", 32, "Size of the code", {1, 1024}},
                {"download", false, "Fetch MNIST if it is not there", {}, train::local_flag}},
      .defaults = {.optimizer = "adam", .epochs = 5},
  };
  return train::run(task, argc, argv);
}
