#pragma once

#include <optional>
#include <string>
#include <vector>

#include "train/config.h"

namespace lockstep::train {

/// The settings from the flags, then the config file, then the app's defaults. Returns nothing if
/// it only had to print the help or the version.
std::optional<Config> parse_command_line(const App& app, int argc, char** argv);

/// Remarks on settings that are allowed, but unlikely to do what the user hopes.
std::vector<std::string> notes_on(const App& app, const Config& config);

}  // namespace lockstep::train
