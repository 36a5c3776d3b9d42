#include "lockstep/train/run.h"

#include "vision/classification.h"

int main(int argc, char** argv) {
  lockstep::train::Task task = lockstep::vision::classification("cifar10", "resnet18");
  task.name = "train_cifar";
  task.description = "Trains a classifier on CIFAR-10 or CIFAR-100";
  task.defaults = {.lr = 0.1,
                   .weight_decay = 5e-4,
                   .epochs = 100,
                   .batch_size = 128,
                   .val_batch_size = 100,
                   .print_freq = 20};
  return lockstep::train::run(task, argc, argv);
}
