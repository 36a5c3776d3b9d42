#pragma once

#include <string>

#include "report/run.h"

/// The sections of a page, as markup. One that has nothing to show is empty.
namespace lockstep::train::report {

std::string overview(const Run& run);
std::string curves(const Run& run);
std::string timeline(const Run& run);
std::string time_split(const Run& run);
std::string buckets(const Run& run);
std::string sharding(const Run& run);
std::string confusion(const Run& run);
std::string reproduction(const Run& run);

std::string compared_results(const Runs& runs);
std::string compared_settings(const Runs& runs);
std::string compared_curves(const Runs& runs);
std::string compared_timelines(const Runs& runs);
std::string compared_commands(const Runs& runs);

// What several sections show alike.

/// The letter that stands for a run in a comparison, on its colour.
std::string run_badge(size_t index);
/// That letter and the run's folder.
std::string run_title(const Runs& runs, size_t index);
/// The command, the hash that it gives, and when it would not.
std::string command_and_hash(const Run& run);

}  // namespace lockstep::train::report
