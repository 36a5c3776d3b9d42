#include "lockstep/train/run.h"

#include "vision/classification.h"

int main(int argc, char** argv) {
  lockstep::train::Task task = lockstep::vision::classification("mnist", "lenet");
  task.name = "train_mnist";
  task.description = "Trains a classifier on MNIST or Fashion-MNIST";
  task.defaults = {
      .lr = 0.05, .epochs = 5, .batch_size = 64, .val_batch_size = 250, .print_freq = 100};
  return lockstep::train::run(task, argc, argv);
}
