#include "train/run.h"

int main(int argc, char** argv) {
  namespace data = lockstep::data;
  const lockstep::train::App app{
      .name = "train_cifar",
      .purpose = "Trains a classifier on CIFAR-10 or CIFAR-100",
      .datasets = {"cifar10", "cifar100"},
      .architectures = {"lenet", "resnet18", "resnet20", "resnet34", "resnet50"},
      .normalization = {.mean = {0.4914, 0.4822, 0.4465}, .std = {0.2023, 0.1994, 0.2010}},
      .augmentation = data::compose({data::random_crop(32, 4), data::random_horizontal_flip()}),
      .defaults = {.dataset = "cifar10",
                   .arch = "resnet18",
                   .lr = 0.1,
                   .weight_decay = 5e-4,
                   .epochs = 100,
                   .batch_size = 128,
                   .val_batch_size = 100,
                   .print_freq = 20},
  };
  return lockstep::train::run(app, argc, argv);
}
