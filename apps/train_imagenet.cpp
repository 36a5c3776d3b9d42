#include "lockstep/train/run.h"

#include "vision/classification.h"

int main(int argc, char** argv) {
  lockstep::train::Task task = lockstep::vision::classification("imagenet", "resnet18");
  task.name = "train_imagenet";
  task.description = "Trains a classifier on the pictures in DATA/train/CLASS and DATA/val/CLASS";
  task.defaults = {.workers = 4,
                   .lr = 0.1,
                   .weight_decay = 1e-4,
                   .lr_schedule = "step",
                   .epochs = 90,
                   .batch_size = 256,
                   .val_batch_size = 32,
                   .print_freq = 10};
  return lockstep::train::run(task, argc, argv);
}
