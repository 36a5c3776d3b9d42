#pragma once

#include "lockstep/train/task.h"

namespace lockstep::vision {

/// Adds --recipe finetune to a task on folders of photos.
train::Task with_finetune(train::Task task);

}  // namespace lockstep::vision
