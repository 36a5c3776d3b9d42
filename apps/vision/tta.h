#pragma once

#include "lockstep/train/task.h"

namespace lockstep::vision {

/// Gives a classification task the flag --tta.
train::Task with_tta(train::Task task);

}  // namespace lockstep::vision
