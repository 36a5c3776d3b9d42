#pragma once

#include <functional>
#include <string>
#include <vector>

#include "support/subprocess.h"

namespace lockstep::testing {

constexpr const char* lockstep_program = LOCKSTEP_PROGRAM;

/// The command line that runs `script` in a shell on each rank.
std::vector<std::string> launch_script(int ranks, const std::string& script,
                                       const std::vector<std::string>& flags = {});

/// The command line that runs `argv` as "$@" in the shell line `line`, for redirections and pipes.
std::vector<std::string> in_shell(const std::string& line, std::vector<std::string> argv);

std::vector<std::string> lines_of(const std::string& text);

/// Whether `condition` comes to hold within 20 seconds.
bool eventually(const std::function<bool()>& condition);

/// Waits until lines of the form "pids A B ..." in the output give `count` numbers.
std::vector<pid_t> await_pids(const std::function<std::string()>& output, size_t count);

/// The letter that /proc gives for a process's state, and 'Z' also for one that is gone.
char state_of(pid_t pid);

/// Whether all of them end within the time of eventually().
bool all_end(const std::vector<pid_t>& pids);

}  // namespace lockstep::testing
