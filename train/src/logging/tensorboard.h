#pragma once

#include <memory>

#include "lockstep/train/callback.h"

namespace lockstep::train {

/// Writes a new file of scalars for TensorBoard, which shows all those of a folder as one run.
std::shared_ptr<Callback> tensorboard_log(bool is_resumed);

}  // namespace lockstep::train
