#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/resume.h"
#include "loop/progress.h"

/// How to get a run's weights again.
namespace lockstep::train {

std::string command_to_repeat(Context& run, const std::optional<Resume>& resume);

/// Why that command would give other weights.
std::vector<std::string> caveats_of_command(Context& run, const Progress& progress);

}  // namespace lockstep::train
