#pragma once

#include "lockstep/train/task.h"

namespace lockstep::vision {

/// Gives a classification task `--recipe airbench94`, Keller Jordan's recipe for CIFAR-10.
train::Task with_airbench(train::Task task);

}  // namespace lockstep::vision
