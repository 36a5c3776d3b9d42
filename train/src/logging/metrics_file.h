#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lockstep/train/callback.h"

#include "explain/time_splitter.h"
#include "loop/progress.h"

namespace lockstep::train {

/// Writes metrics.jsonl. `time_by_rank` is that of the latest epoch, or empty.
std::shared_ptr<Callback> metrics_file(const std::vector<TimeSplit>& time_by_rank);

/// The lines of `metrics` that a run which goes on from `progress` will not write again.
std::string metrics_up_to(const Progress& progress, const std::string& metrics);

}  // namespace lockstep::train
