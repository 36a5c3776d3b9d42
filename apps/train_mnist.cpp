#include "train/run.h"

int main(int argc, char** argv) {
  const lockstep::train::App app{
      .name = "train_mnist",
      .purpose = "Trains a classifier on MNIST or Fashion-MNIST",
      .datasets = {"mnist", "fashion-mnist"},
      .architectures = {"lenet", "resnet18", "resnet20", "resnet34", "resnet50"},
      .normalization = {.mean = {0.1307}, .std = {0.3081}},
      .defaults = {.dataset = "mnist",
                   .arch = "lenet",
                   .lr = 0.05,
                   .epochs = 5,
                   .batch_size = 64,
                   .val_batch_size = 250,
                   .print_freq = 100},
  };
  return lockstep::train::run(app, argc, argv);
}
