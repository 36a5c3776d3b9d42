#pragma once

#include <map>
#include <memory>
#include <string>

#include "lockstep/dist/ddp.h"

#include "loop/setup.h"

namespace lockstep::train {

/// Writes details.json at the start. At the end it writes the model, or for an evaluation the
/// predictions, and last the summary. `more_details` holds JSON by key.
std::shared_ptr<Callback> result_files(const Prepared& prepared, const Progress& progress,
                                       const dist::DistributedDataParallel& ddp,
                                       const std::map<std::string, std::string>& more_details);

/// Draws report.html from those files, also for a run that diverges or is stopped.
std::shared_ptr<Callback> html_report();

}  // namespace lockstep::train
