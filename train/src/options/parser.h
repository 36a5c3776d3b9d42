#pragma once

#include <functional>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>

#include "options/flag.h"

/// The one layer over CLI11, for the trainer and for the commands of `lockstep`.
namespace lockstep::train {

/// Adds a flag to the parser, which hands `on_text` its value unchecked. The help shows `usual`.
CLI::Option* declare(CLI::App& parser, const Flag& flag, const Value& usual,
                     const std::function<void(const std::string&)>& on_text);

/// Takes _ for - in long flags. Returns false if it only had to print the help or the version.
bool parse_arguments(CLI::App& parser, std::vector<std::string> arguments);

}  // namespace lockstep::train
