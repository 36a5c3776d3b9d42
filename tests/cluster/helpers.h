#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "apps/workspace.h"

namespace lockstep::testing {

constexpr const char* own_task = OWN_TASK;

/// With bad_machine.cpp preloaded.
Environment on_bad_machine(Environment variables);

/// `lockstep launch` with `flags`, split at their spaces, in front of the command.
Arguments launched(const std::string& flags, const Arguments& command);

/// Runs `command` as "$@" in a line of the shell.
Arguments in_shell(const std::string& line, const Arguments& command);

/// Whether `condition` comes to hold within a minute.
bool eventually(const std::function<bool()>& condition);
bool appears(const std::filesystem::path& file);

}  // namespace lockstep::testing
