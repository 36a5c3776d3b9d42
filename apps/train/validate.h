#pragma once

#include <optional>

#include "lockstep/dist/validation.h"

#include "train/rank.h"
#include "train/stop_signal.h"

namespace lockstep::train {

/// A collective. There is no result with --no-validate, or if `stop` is given and cuts it short.
std::optional<dist::ValidationResult> validate(Rank& rank, StopSignal* stop = nullptr);

}  // namespace lockstep::train
