#include "train/model_card.h"
#include "train/run.h"

int main(int argc, char** argv) {
  const lockstep::train::App app{
      .name = "train_imagenet",
      .purpose = "Trains a classifier on the pictures in DATA/train/CLASS and DATA/val/CLASS",
      .datasets = {},
      .architectures = {"alexnet", "resnet18", "resnet34", "resnet50"},
      .normalization = lockstep::train::imagenet_card().normalization,
      .defaults = {.workers = 4,
                   .arch = "resnet18",
                   .lr = 0.1,
                   .weight_decay = 1e-4,
                   .lr_schedule = "step",
                   .epochs = 90,
                   .batch_size = 256,
                   .val_batch_size = 32,
                   .print_freq = 10},
  };
  return lockstep::train::run(app, argc, argv);
}
