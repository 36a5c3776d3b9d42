#pragma once

#include <memory>

#include "logging/console.h"
#include "loop/loss_meter.h"
#include "loop/setup.h"

namespace lockstep::train {

/// What a run says about itself: a progress bar on a terminal, and plain lines in a log.
std::shared_ptr<Callback> console_log(Console& console, const Prepared& prepared,
                                      const LossMeter& meter);

}  // namespace lockstep::train
