#pragma once

#include <functional>

#include "lockstep/train/task.h"

#include "vision/model_card.h"

namespace lockstep::vision {

/// Gives the task a classifier's metrics. It must have its model by now. `card` is called once that
/// is made.
train::Task with_scores(train::Task task, std::function<const ModelCard&()> card);

}  // namespace lockstep::vision
