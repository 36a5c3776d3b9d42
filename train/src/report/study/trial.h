#pragma once

#include <filesystem>
#include <vector>

#include "report/charts.h"
#include "report/run.h"

namespace lockstep::train::report {

/// As much of a run as a study needs, so that hundreds fit in memory.
struct Trial {
  Run run{};  ///< Without its steps, its trace and its other long lists.
  std::vector<Point> training_loss{};
  Text why_left_out{};  ///< Empty if it counts.
};

struct Trials {
  std::vector<Trial> read{};
  std::vector<Text> warnings{};  ///< One for each folder that is not among them.
};

/// Leaves out what is damaged, is no run, or was named before. Throws an InputError if a path leads
/// nowhere, or if no run is left.
Trials read_trials(const std::vector<std::filesystem::path>& folders);

}  // namespace lockstep::train::report
