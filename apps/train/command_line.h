#pragma once

#include <optional>

#include "train/config.h"

namespace lockstep::train {

/// The settings from the flags, then the config file, then the app's defaults. Returns nothing if
/// it only had to print the help or the version.
std::optional<Config> parse_command_line(const App& app, int argc, char** argv);

}  // namespace lockstep::train
